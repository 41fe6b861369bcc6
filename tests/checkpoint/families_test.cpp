// Each family's tensors, as layers and converted.

#include "tests/checkpoint/fixture.hpp"
#include "tests/support/cast_case.hpp"
#include "tests/support/linear_case.hpp"

namespace blockjit::test {
namespace {

class Families : public Conversion {
 protected:
  /// The checkpoint's one layer, "x", must be this weight.
  void expect_layer(const Weight& weight, const DequantizeArgs& global = {}) const {
    for (const DType to : {bf16, f16, f32}) {
      EXPECT_EQ(converted({.to = to}), (RawTensors{{"x.weight", raw(weight.plain(to, global))}}));
    }
    const Checkpoint::Layer layer = Checkpoint(src).layers().at("x");
    EXPECT_EQ(to_string(layer.format), to_string(weight.format));
    EXPECT_EQ(layer.n, weight.operand.values.rows());
    EXPECT_EQ(layer.k, weight.operand.values.cols());
    expect_linear(Checkpoint(src).weights("x"), weight.plain(f32, global));
  }

  /// With one-hot inputs, a layer gives its weights back. It outlives what it is built from.
  static void expect_linear(LinearWeights weights, const GuardedMatrix& plain, double bias = 0) {
    const Linear linear(shared_runtime(), std::exchange(weights, {}), {.in = f32});
    GuardedMatrix in(f32, 1, plain.cols());
    for (std::int64_t k = 0; k < in.cols(); ++k) in.set(0, k, k == in.cols() - 1 ? 1 : 0);
    std::vector<double> last_column(plain.rows());
    for (std::int64_t n = 0; n < plain.rows(); ++n)
      last_column[n] = plain.value(n, in.cols() - 1) + bias;
    EXPECT_TRUE(is_near(output_of(linear, in), last_column));
  }

  static constexpr const char* kBlocks128 =
      R"({"quant_method": "fp8", "weight_block_size": [128, 128]})";
};

// Dividing the shapes would give blocks 116 high.
TEST_F(Families, DeepSeekV3TakesARaggedBlockFromItsConfig) {
  const Weight weight(fp8_block(128, 128), 576, 7168);
  ASSERT_EQ(weight.scales.shape, (Shape{5, 56}));
  write_model(weight.tensors("x"));
  write_scheme(kBlocks128);
  expect_layer(weight);
}

TEST_F(Families, Qwen3HasNarrowScales) {
  write_scheme(kBlocks128);
  for (const DType scale : {bf16, f16}) {
    const Weight weight(fp8_block(128, 128).with_scale_type(scale), 130, 300);
    write_model(weight.tensors("x"));
    expect_layer(weight);
  }
}

TEST_F(Families, DeepSeekV4HasE8m0ScalesSmallBlocksAndFp4InSignedBytes) {
  write_file(src / "config.json", R"({"expert_dtype": "fp4", "text_config": {"dtype": "x",
      "quantization_config": {"quant_method": "fp8", "weight_block_size": [32, 32]}}})");
  for (const Format& format : {fp8_block(32, 32).with_scale_type(e8m0), mxfp4}) {
    Weight weight(format, 40, 96);
    if (format == mxfp4) weight.codes.dtype = "I8";
    weight.scales.dtype = "F8_E8M0";
    write_model({{"x.weight", weight.codes}, {"x.scale", weight.scales}});
    expect_layer(weight);
  }
  EXPECT_EQ(json::parse(read_file(dst / "config.json")),
            json::parse(R"({"torch_dtype": "float32", "text_config": {"dtype": "float32"}})"));
}

TEST_F(Families, E8m0Byte120IsTwoToTheMinusSeven) {
  write_model({{"x.weight", {"F8_E4M3", {1, 1}, "8"}}, {"x.scale", {"F8_E8M0", {1, 1}, "x"}}});
  EXPECT_EQ(converted({.to = f32}).at("x.weight"), raw_scalar(0x1p-7F, {1, 1}));
}

TEST_F(Families, CompressedTensorsFp8IsByTensorChannelOrBlock) {
  write_scheme(R"({"quant_method": "compressed-tensors", "config_groups": {"a": {"weights":
      {"type": "float", "num_bits": 8, "strategy": "block", "block_structure": [16, 64]}}}})");
  for (const auto& [format, shape] : {std::pair{fp8_tensor, Shape{1}},
                                      {fp8_row, Shape{40, 1}},
                                      {fp8_block(16, 64), Shape{3, 2}}}) {
    const Weight weight(format.with_scale_type(bf16), 40, 96);
    write_model({{"x.weight", weight.codes},
                 {"x.weight_scale", reshaped(weight.scales, shape)},
                 {"x.weight_zero_point", {"F8_E4M3", {1}, {'\0'}}},
                 {"x.input_scale", raw_scalar(2, {1})}});
    expect_layer(weight);
  }
}

TEST_F(Families, CompressedTensorsNvfp4DividesByItsGlobalScale) {
  const Weight weight(nvfp4, 40, 96);
  const float global = 81.3F;
  write_model({{"x.weight_packed", weight.codes},
               {"x.weight_scale", weight.scales},
               {"x.weight_global_scale", raw_scalar(global, {1})},
               {"x.input_global_scale", raw_scalar(7, {1})}});
  expect_layer(weight, {.encode_scale = {&global, f32, {}}});
  const LinearWeights weights = Checkpoint(src).weights("x");
  EXPECT_EQ(*static_cast<const float*>(weights.input_encode_scale.data()), 7);
}

TEST_F(Families, CompressedTensorsMxfp4HasScalesInBytes) {
  const Weight weight(mxfp4, 40, 96);
  write_model({{"x.weight_packed", weight.codes}, {"x.weight_scale", weight.scales}});
  expect_layer(weight);
}

TEST_F(Families, ModelOptFp8HasOneScale) {
  write_file(src / "hf_quant_config.json", R"({"quantization": {"quant_algo": "FP8"}})");
  const Weight weight(fp8_tensor, 200, 300);
  write_model({{"x.weight", weight.codes},
               {"x.weight_scale", reshaped(weight.scales, {})},
               {"x.input_scale", raw_scalar(2)}});
  expect_layer(weight);
  EXPECT_FALSE(fs::exists(dst / "hf_quant_config.json"));
}

TEST_F(Families, ModelOptNvfp4MultipliesByItsSecondScale) {
  write_scheme(R"({"quant_method": "modelopt", "quant_algo": "NVFP4"})");
  const Weight weight(nvfp4, 40, 96);
  const float global = 0.0123F;
  write_model({{"x.weight", weight.codes},
               {"x.weight_scale", weight.scales},
               {"x.weight_scale_2", raw_scalar(global)},
               {"x.input_scale", raw_scalar(7)}});
  expect_layer(weight, {.decode_scale = {&global, f32, {}}});
  const LinearWeights weights = Checkpoint(src).weights("x");
  EXPECT_EQ(*static_cast<const float*>(weights.input_decode_scale.data()), 7);
}

// The second shape takes several tiles.
TEST_F(Families, GptOssIsTransposedOnceItIsPlain) {
  write_scheme(R"({"quant_method": "mxfp4"})");
  for (const auto& [n, k] : {std::pair{40, 96}, {33000, 160}}) {
    const std::array experts{Weight(mxfp4, n, k, 1), Weight(mxfp4, n, k, 2)};
    std::vector<RawTensor> plain;
    for (const Weight& expert : experts) {
      const GuardedMatrix values = expert.plain();
      GuardedMatrix transposed(bf16, k, n);
      transposed.fill([&](std::int64_t row, std::int64_t col) { return values.bits(col, row); });
      plain.push_back(raw(transposed));
    }
    const RawTensor bias{"BF16", {2, n}, std::string(2 * n, '\0') + std::string(2 * n, '@')};
    write_model({{"experts.down_proj_blocks",
                  reshaped(stacked({experts[0].codes, experts[1].codes}), {2, n, k / 32, 16})},
                 {"experts.down_proj_scales", stacked({experts[0].scales, experts[1].scales})},
                 {"experts.down_proj_bias", bias}});
    EXPECT_EQ(converted(), (RawTensors{{"experts.down_proj", stacked(plain)},
                                       {"experts.down_proj_bias", bias}}));
    expect_linear(Checkpoint(src).weights("experts.down_proj", 1), experts[1].plain(f32), 3);
  }
}

TEST_F(Families, StackedExpertsEachHaveTheirOwnRaggedGrid) {
  const Weight first(fp8_block(128, 128), 130, 200, 1);
  const Weight second(fp8_block(128, 128), 130, 200, 2);
  write_model({{"experts.gate_up_proj", stacked({first.codes, second.codes})},
               {"experts.gate_up_proj_scale_inv", stacked({first.scales, second.scales})}});
  EXPECT_EQ(
      converted(),
      (RawTensors{{"experts.gate_up_proj", stacked({raw(first.plain()), raw(second.plain())})}}));
  const Checkpoint checkpoint(src);
  EXPECT_EQ(checkpoint.layers().at("experts.gate_up_proj").experts, 2);
  expect_linear(checkpoint.weights("experts.gate_up_proj", 1), second.plain(f32));
  for (const std::optional<std::int64_t> expert : {std::optional<std::int64_t>(), {2}, {-1}}) {
    EXPECT_TRUE(fails_with(ErrorCode::invalid_argument, "needs an expert from 0 to 1",
                           [&] { return checkpoint.weights("experts.gate_up_proj", expert); }));
  }
}

TEST_F(Families, ACheckpointListsPlainMatricesAndCopiesNothing) {
  RawTensors tensors = Weight(fp8_block(128, 128), 8, 16).tensors("x");
  tensors["lm_head.weight"] = raw(bell_rows(bf16, 3, 16));
  tensors["norm.weight"] = reshaped(raw(bell_rows(f32, 1, 16)), {16});
  write_model(tensors);
  const Checkpoint checkpoint(src / kModel);
  EXPECT_EQ(checkpoint.layers().size(), 2);
  EXPECT_EQ(checkpoint.layers().at("lm_head").format, bf16);
  EXPECT_EQ(checkpoint.view("norm.weight").shape(), Dims{16});
  EXPECT_EQ(checkpoint.weights("x").codes.data(), checkpoint.view("x.weight").data());
  EXPECT_EQ(checkpoint.weights("x").scales.data(), checkpoint.view("x.weight_scale_inv").data());
  EXPECT_TRUE(fails_with(ErrorCode::invalid_argument, "has no layer 'norm'",
                         [&] { return checkpoint.weights("norm"); }));
  EXPECT_TRUE(fails_with(ErrorCode::invalid_argument, "'x' is one matrix",
                         [&] { return checkpoint.weights("x", 0); }));
  EXPECT_TRUE(fails_with(ErrorCode::invalid_argument, "has no tensor 'x'",
                         [&] { return checkpoint.view("x"); }));
}

}  // namespace
}  // namespace blockjit::test
