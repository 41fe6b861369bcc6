// What a quantized output tells other loaders: its layout, and the modules that are left alone.
// tests/pytorch/test_loaders.py loads such outputs in transformers.

#include <fmt/format.h>

#include "tests/checkpoint/layer_checks.hpp"
#include "tests/support/cast_case.hpp"

namespace blockjit::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr Format kFp8 = fp8_block(128, 128);

RawTensor matrix(std::int64_t n, std::int64_t k, double size = 1) {
  GuardedMatrix values = bell_rows(bf16, n, k);
  for (std::int64_t row = 0; row < n; ++row) values.set(row, row % k, size);
  return raw(values);
}

class Loaders : public LayerChecks {
 protected:
  void write_type(const std::string& model_type, json config = json::object()) const {
    config["model_type"] = model_type;
    write_file(src / "config.json", config.dump());
  }

  [[nodiscard]] json entry() const {
    return json::parse(read_file(dst / "config.json"))["quantization_config"];
  }

  [[nodiscard]] std::string method(const ConvertOptions& options) const {
    static_cast<void>(converted(options));
    return entry().value("quant_method", "none");
  }
};

TEST_F(Loaders, Fp8WhoseShapesSuggestAnotherBlockHasCompressedTensorsLayout) {
  for (const auto& [n, k, is_misread] :
       {std::tuple{192, 128, true}, {128, 960, true}, {256, 64, false}, {576, 128, false}}) {
    write_model({{"x.weight", matrix(n, k)}});
    fs::remove(src / "config.json");
    const RawTensors usual = converted({.to = kFp8});
    write_type("llama");
    EXPECT_EQ(converted({.to = kFp8}),
              (RawTensors{{"x.weight", usual.at("x.weight")},
                          {is_misread ? "x.weight_scale" : "x.weight_scale_inv",
                           usual.at("x.weight_scale_inv")}}));
    EXPECT_EQ(entry()["quant_method"], is_misread ? "compressed-tensors" : "fp8");
    EXPECT_EQ(Checkpoint(dst).layers().at("x").format, kFp8);
  }
}

TEST_F(Loaders, SoDoFp8ExpertsThatAreRaggedOrPartlySkipped) {
  write_type("mixtral");
  write_model({{"m.experts.0.w1.weight", matrix(64, 128)}});
  EXPECT_EQ(method({.to = kFp8}), "compressed-tensors");
  write_model({{"m.experts.0.w1.weight", matrix(128, 128)},
               {"m.experts.0.w2.weight", matrix(128, 128)},
               {"m.q_proj.weight", matrix(4, 32)}});
  EXPECT_EQ(method({.to = kFp8}), "fp8");
  EXPECT_EQ(method({.to = kFp8, .skip = {"*.w2"}}), "compressed-tensors");
  EXPECT_EQ(method({.to = kFp8, .skip = {"*.experts"}}), "fp8");
  EXPECT_EQ(entry()["modules_to_not_convert"],
            json({"lm_head", "m.experts", "m.experts.0.w1", "m.experts.0.w2"}));
}

TEST_F(Loaders, Nvfp4ExpertsHaveModelOptsLayoutWithTheSameCodes) {
  const std::string expert = "m.experts.0.w1";
  write_model({{expert + ".weight", matrix(4, 32, 84)}});
  const RawTensors usual = converted({.to = nvfp4});
  write_type("mixtral");
  EXPECT_EQ(converted({.to = nvfp4}),
            (RawTensors{{expert + ".weight", usual.at(expert + ".weight_packed")},
                        {expert + ".weight_scale", usual.at(expert + ".weight_scale")},
                        {expert + ".weight_scale_2", raw_scalar(84.0F / 2688)}}));
  EXPECT_EQ(entry()["quant_algo"], "W4A16_NVFP4");
  EXPECT_EQ(Checkpoint(dst).layers().at(expert).format, nvfp4);
  fs::remove_all(dst);
  EXPECT_THAT(
      run_convert({.to = nvfp4, .dry_run = true}).warnings,
      ElementsAre(testing::AllOf(HasSubstr("transformers refuses"), HasSubstr("vLLM plugin"))));
  EXPECT_THAT(run_convert({.to = mxfp4, .dry_run = true}).warnings, IsEmpty());
}

TEST_F(Loaders, StacksOfAnyNameAreListedWithTheModuleThatLoadersMakeOfThem) {
  const RawTensor stack = stacked(std::vector(2, matrix(8, 32)));
  write_model({{"m.0.ffn.input_linear.weight", stack},
               {"m.0.conv.weight", stack},
               {"m.0.q_proj.weight", matrix(4, 32)}});
  write_type("granitemoe", {{"num_local_experts", 2}});
  EXPECT_EQ(converted({.to = kFp8, .skip = {"*_linear"}}).at("m.0.ffn.input_linear.weight"), stack);
  EXPECT_EQ(entry()["modules_to_not_convert"],
            json({"lm_head", "m.0.ffn.experts", "m.0.ffn.input_linear"}));
  EXPECT_EQ(method({.to = kFp8}), "none") << "with one, transformers would drop the scales";
  EXPECT_EQ(entry()["quant_algo"], "FP8_PB_WO");
  EXPECT_EQ(entry()["ignore"], json({"lm_head"}));
}

TEST_F(Loaders, QwensStacksBecomeNumberedExperts) {
  RawTensors numbered;
  std::vector<RawTensor> pairs;
  std::vector<RawTensor> downs;
  for (const int expert : {0, 1}) {
    const std::string name = fmt::format("m.mlp.experts.{}.", expert);
    const RawTensor gate = numbered[name + "gate_proj.weight"] = matrix(128, 256, 10 + expert);
    const RawTensor up = numbered[name + "up_proj.weight"] = matrix(128, 256, 20 + expert);
    pairs.push_back(joined_rows({gate, up}));
    downs.push_back(numbered[name + "down_proj.weight"] = matrix(256, 128, 30 + expert));
  }
  write_type("qwen3_5_moe");
  for (const Format& to : {kFp8, nvfp4, mxfp4}) {
    write_model(numbered);
    const RawTensors expected = converted({.to = to});
    write_model({{"m.mlp.experts.gate_up_proj", stacked(pairs)},
                 {"m.mlp.experts.down_proj", stacked(downs)}});
    EXPECT_EQ(converted({.to = to}), expected) << to_string(to);
  }
  write_type("gemma4");
  EXPECT_EQ(converted({.to = kFp8}).at("m.mlp.experts.down_proj_weight_scale").shape,
            (Shape{2, 2, 1, 1, 1}));
}

TEST_F(Loaders, Llama4NeverHasCompressedTensorsLayout) {
  write_type("llama4");
  write_model({{"m.experts.gate_up_proj", stacked(std::vector(2, matrix(32, 16)))},
               {"m.experts.down_proj", stacked(std::vector(2, matrix(8, 32)))},
               {"m.q_proj.weight", matrix(192, 32)}});
  EXPECT_EQ(method({.to = mxfp4, .skip = {"*.experts"}}), "modelopt");
  EXPECT_EQ(entry()["ignore"], json({"lm_head", "m.experts"}));
  EXPECT_EQ(Checkpoint(dst).layers().at("m.q_proj").format, mxfp4);
  EXPECT_EQ(method({.to = kFp8, .skip = {"*.experts"}}), "none");
  EXPECT_EQ(Checkpoint(dst).layers().at("m.q_proj").format, kFp8);
}

TEST_F(Loaders, AHeadOfAnyNameAndWeightsThatAreUsedUnscaledAreLeftAlone) {
  write_type("t5", {{"vocab_size", 7}});
  write_model({{"unembed.weight", matrix(7, 32)},
               {"tied.bias", reshaped(matrix(1, 7), {7})},
               {"0.wi.weight", matrix(7, 32)},
               {"0.wo.weight", matrix(4, 32)},
               {"1.in_proj_weight", matrix(4, 32)},
               {"1.out_proj.weight", matrix(4, 32)},
               {"2.mix_weight.weight", matrix(4, 32)},
               {"2.out_proj.weight", matrix(4, 32)}});
  EXPECT_EQ(method({.to = kFp8}), "fp8");
  EXPECT_EQ(entry()["modules_to_not_convert"],
            json({"0.wo", "1.out_proj", "2.mix_weight", "lm_head", "tied", "unembed"}));
}

TEST_F(Loaders, Fp8HasCompressedTensorsLayoutIfAListedNameEndsAQuantizedOne) {
  write_type("llama");
  write_model({{"model.0.up.weight", matrix(4, 32)}, {"talker.model.0.up.weight", matrix(4, 32)}});
  EXPECT_EQ(method({.to = kFp8, .skip = {"talker"}}), "fp8");
  EXPECT_EQ(method({.to = kFp8, .skip = {"model"}}), "compressed-tensors");
}

TEST_F(Loaders, SoDoesAModelWithAParameterThatIsNamedLikeDeepSeekV4sScales) {
  write_type("gemma4");
  write_model({{"0.up.weight", matrix(4, 32)}, {"0.router.scale", reshaped(matrix(1, 4), {4})}});
  EXPECT_EQ(method({.to = kFp8}), "compressed-tensors");
  EXPECT_EQ(entry()["dequantize"], true);
}

TEST_F(Loaders, ALayerThatTransformersSplitsWithoutItsScalesIsLeftAlone) {
  write_model({{"0.query_key_value.weight", matrix(384, 32)}, {"0.dense.weight", matrix(4, 32)}});
  write_type("bloom");
  EXPECT_EQ(method({.to = kFp8}), "fp8");
  EXPECT_EQ(entry()["modules_to_not_convert"], json({"lm_head"}));
  write_type("sarvam_moe");
  EXPECT_EQ(method({.to = kFp8}), "compressed-tensors");
  EXPECT_EQ(entry()["ignore"], json({"0.query_key_value", "lm_head"}));
}

TEST_F(Loaders, ATiedHeadIsListedByItsBiasOrByTheModelsType) {
  write_type("trocr");
  write_model({{"embed_tokens.weight", matrix(7, 32)},
               {"cls.bias", reshaped(matrix(1, 7), {7})},
               {"cls.dense.weight", matrix(4, 32)}});
  EXPECT_EQ(method({.to = kFp8}), "fp8");
  EXPECT_EQ(entry()["modules_to_not_convert"],
            json({"cls.decoder", "embed_tokens", "output_projection"}));
}

TEST_F(Loaders, TheLayersOfASideFileAreListedUnlessTheirNamesEndAQuantizedOne) {
  write_type("llama");
  write_model({{"model.0.dense.weight", matrix(4, 32)}});
  const RawTensors side{{"mtp.0.q_proj.weight", matrix(4, 32)},
                        {"mtp.0.experts.down_proj", stacked(std::vector(2, matrix(4, 32)))},
                        {"dense.weight", matrix(4, 32)}};
  write_shard(src / "model_mtp.safetensors", side);
  run_convert({.to = kFp8});
  EXPECT_EQ(read_shard(dst / "model_mtp.safetensors"), side);
  EXPECT_EQ(entry()["modules_to_not_convert"], json({"lm_head", "mtp.0.experts", "mtp.0.q_proj"}));
}

// One grid for 192 rows has the same shape as those of two slices of 96.
TEST_F(Loaders, EachOfMimosSlicesGetsItsOwnBlocks) {
  const std::array slices{matrix(96, 256, 10), matrix(96, 256, 20)};
  write_model({{"a.weight", slices[0]}, {"b.weight", slices[1]}});
  const RawTensors apart = converted({.to = kFp8});
  const auto joined = [&](const std::string& suffix) {
    return joined_rows({apart.at("a" + suffix), apart.at("b" + suffix)});
  };
  write_file(src / "config.json",
             R"({"attention_projection_layout": "fused_qkv", "num_key_value_heads": 2})");
  write_model({{"attn.qkv_proj.weight", joined_rows({slices[0], slices[1]})}});
  EXPECT_EQ(converted({.to = kFp8}),
            (RawTensors{{"attn.qkv_proj.weight", joined(".weight")},
                        {"attn.qkv_proj.weight_scale_inv", joined(".weight_scale_inv")}}));
  EXPECT_EQ(Checkpoint(dst).layers().at("attn.qkv_proj").format, fp8_block(32, 128));

  write_type("mimo_v2", json::parse(read_file(src / "config.json")));
  EXPECT_EQ(method({.to = kFp8}), "compressed-tensors");
  EXPECT_EQ(Checkpoint(dst).layers().at("attn.qkv_proj").format, kFp8);
}

TEST_F(Loaders, MistralsOwnNamesAreListedAsVllmCallsThemToo) {
  const auto left_alone = [&](const Format& to, const char* key) {
    static_cast<void>(converted({.to = to}));
    return json::parse(read_file(dst / "params.json"))["quantization_config"][key];
  };
  write_model({{"layers.0.attention.wq.weight", matrix(256, 32)},
               {"layers.0.attention.wo.weight", matrix(32, 256)}});
  const json listed{"language_model.model.layers.0.self_attn.q_proj", "layers.0.attention.wq",
                    "lm_head", "model.layers.0.self_attn.q_proj"};
  write_file(src / "params.json", R"({"dim": 32, "head_dim": 128})");
  EXPECT_EQ(left_alone(kFp8, "modules_to_not_convert"), json({"lm_head"}));
  EXPECT_EQ(left_alone(nvfp4, "ignore"), listed);
  write_file(src / "params.json", R"({"dim": 512, "n_heads": 2})");
  EXPECT_EQ(left_alone(kFp8, "modules_to_not_convert"), listed);
}

}  // namespace
}  // namespace blockjit::test
