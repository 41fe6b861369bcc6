// GPT-2's `Conv1D` layers, whose weights are [k,n].

#include <blockjit/convert.hpp>

#include "tests/checkpoint/layer_checks.hpp"
#include "tests/support/cast_case.hpp"

namespace blockjit::test {
namespace {

constexpr Format kFp8 = fp8_block(128, 128);

class Conv1d : public LayerChecks {
 protected:
  Conv1d() { write_file(src / "config.json", R"({"model_type": "gpt2"})"); }

  static RawTensors each_transposed(RawTensors tensors) {
    for (auto& [name, tensor] : tensors) tensor = transposed(tensor);
    return tensors;
  }

  /// As ordinary layers have them. `c_proj` is square, so its own shape does not show its order.
  const RawTensors linear{{"h.0.attn.c_attn.weight", raw(bell_rows(bf16, 768, 256))},
                          {"h.0.attn.c_proj.weight", raw(bell_rows(bf16, 256, 256))},
                          {"h.0.mlp.c_fc.weight", raw(bell_rows(bf16, 320, 256))}};
};

TEST_F(Conv1d, IsQuantizedAsTheOrdinaryLayerThatItStandsFor) {
  // NVFP4's two layouts round their products differently, so a Python test compares its codes.
  for (const Format& to : {kFp8, mxfp4}) {
    const auto values = [&](const RawTensors& source, const char* model_type) {
      write_model(source);
      write_file(src / "config.json", json{{"model_type", model_type}}.dump());
      static_cast<void>(converted({.to = to}));
      const Checkpoint quantized(dst);
      const Checkpoint::Layer& layer = quantized.layers().at("h.0.mlp.c_fc");
      EXPECT_EQ(std::tuple(layer.format, layer.n, layer.k), std::tuple(to, 320, 256));
      const fs::path plain = folder.path() / (to_string(to) + model_type);
      convert(shared_runtime(), dst, plain, {.to = f32});
      return read_shard(plain / kModel);
    };
    EXPECT_EQ(values(each_transposed(linear), "gpt2"),
              each_transposed(values(linear, "gpt_bigcode")));
  }
}

TEST_F(Conv1d, UnquantizedWeightsAreReadAsOutputsByInputs) {
  write_model(each_transposed(linear));
  const LinearWeights weights = Checkpoint(src).read_weights("h.0.mlp.c_fc");
  const std::string& expected = linear.at("h.0.mlp.c_fc.weight").bytes;
  ASSERT_EQ(weights.codes.shape()[0], 320);
  EXPECT_TRUE(std::string_view(static_cast<const char*>(weights.codes.data()), expected.size()) ==
              expected);
}

TEST_F(Conv1d, HasTheLayoutThatOtherLoadersRefuse) {
  write_model(each_transposed(linear));
  EXPECT_THAT(run_convert({.to = kFp8}).warnings,
              testing::ElementsAre(testing::HasSubstr("Conv1D layer 'h.0.attn.c_attn'")));
  const json entry = json::parse(read_file(dst / "config.json"))["quantization_config"];
  EXPECT_FALSE(entry.contains("quant_method"));
  EXPECT_EQ(read_shard(dst / kModel).at("h.0.attn.c_attn.weight_scale").shape, (Shape{2, 1, 6, 1}));
}

TEST_F(Conv1d, SquareGridsAloneWouldBeMisreadAndAreRefused) {
  write_model(each_transposed(linear));
  EXPECT_TRUE(rejected(kUnsupported, "square grid", {.to = kFp8, .skip = {"*.c_attn", "*.c_fc"}}));
}

TEST_F(Conv1d, IsLeftAloneIfNoShapeShowsItsOrder) {
  write_model({{"h.0.attn.c_proj.weight", linear.at("h.0.attn.c_proj.weight")}});
  EXPECT_TRUE(rejected(ErrorCode::invalid_argument, "no shape shows", {.to = kFp8}));
}

}  // namespace
}  // namespace blockjit::test
