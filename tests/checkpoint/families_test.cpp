// Each family's tensors, as layers and converted.

#include "tests/checkpoint/layer_checks.hpp"
#include "tests/support/cast_case.hpp"

namespace blockjit::test {
namespace {

using Families = LayerChecks;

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

TEST_F(Families, MistralHasItsOwnNamesAndConfig) {
  const std::string params = R"({"dim": 8, "quantization": {"qformat_weight": "fp8_e4m3", )";
  for (const auto& [format, keys] :
       {std::pair{fp8_tensor.with_scale_type(bf16), R"("qscheme_act": "TENSOR"}})"},
        {fp8_block(16, 64), R"("qscheme_weight": "BLOCK", "block_size_out": 16,
                               "block_size_in": 64}})"}}) {
    write_file(src / "params.json", params + keys);
    const Weight weight(format, 40, 96);
    write_shard(src / "consolidated.safetensors",
                {{"x.weight", weight.codes},
                 {"x.qscale_weight",
                  format.block_rows() == 16 ? weight.scales : reshaped(weight.scales, {})},
                 {"x.qscale_act", raw_scalar(2)}});
    expect_layer(weight);
    EXPECT_EQ(json::parse(read_file(dst / "params.json")), json::parse(R"({"dim": 8})"));
  }
  write_file(src / "params.json", R"({"quantization": {"qformat_weight": "int4"}})");
  EXPECT_TRUE(rejected(kUnsupported, "'qformat_weight' set to 'int4'"));
}

TEST_F(Families, QuarkHasFp8ByTensorChannelOrBlockAndMxfp4) {
  for (const auto& [format, shape, spec] :
       {std::tuple{fp8_tensor, Shape{}, R"("dtype": "fp8_e4m3", "qscheme": "per_tensor")"},
        {fp8_row, Shape{40}, R"("dtype": "fp8_e4m3", "qscheme": "per_channel", "ch_axis": 0)"},
        {fp8_block(16, 64), Shape{3, 2},
         R"("dtype": "fp8_e4m3", "qscheme": "per_block", "block_size": [16, 64])"},
        {mxfp4, Shape{40, 3}, R"("dtype": "fp4", "qscheme": "per_group", "ch_axis": -1,
                                 "group_size": 32, "scale_format": "e8m0")"}}) {
    write_scheme(std::string(R"({"quant_method": "quark", "algo_config": [{"name": "gptq"}],
        "export": {"pack_method": "reorder", "weight_format": "real_quantized"},
        "global_quant_config": {"bias": null, "weight": {)") +
                 spec + "}}}");
    const Weight weight(format, 40, 96);
    write_model({{"x.weight", weight.codes}, {"x.weight_scale", reshaped(weight.scales, shape)}});
    expect_layer(weight);
  }
}

TEST_F(Families, AMethodThatImpliesABlockNeedsNoOtherKey) {
  const Weight weight(mxfp8, 40, 96);
  for (const auto& [scheme, scales] :
       {std::pair{R"({"quant_method": "mxfp8"})", "x.weight_scale_inv"},
        {R"({"quant_method": "modelopt", "quant_algo": "MXFP8"})", "x.weight_scale"}}) {
    write_scheme(scheme);
    write_model({{"x.weight", weight.codes}, {scales, weight.scales}});
    expect_layer(weight);
  }
}

TEST_F(Families, AStoredFp8InputScaleIsGivenUnlessInputsAreDynamic) {
  const Weight weight(fp8_tensor, 4, 16);
  const auto input_scale = [&](const char* scales, const char* name, float value) {
    write_model({{"x.weight", weight.codes}, {scales, weight.scales}, {name, raw_scalar(value)}});
    const LinearWeights weights = Checkpoint(src).weights("x");
    const TensorView& scale = weights.input_decode_scale;
    return scale ? *static_cast<const float*>(scale.data()) : 0;
  };
  EXPECT_EQ(input_scale("x.weight_scale", "x.input_scale", 2), 2);
  EXPECT_EQ(input_scale("x.weight_scale_inv", "x.input_scale", 3), 3);
  EXPECT_EQ(input_scale("x.weight_scale_inv", "x.activation_scale", 4), 4);
  EXPECT_EQ(input_scale("x.qscale_weight", "x.qscale_act", 5), 5);
  EXPECT_EQ(input_scale("x.scale_weight", "x.scale_input", 6), 6);
  EXPECT_EQ(input_scale("x.scale_weight", "x.scale_input", 1), 0);
  write_scheme(R"({"quant_method": "fp8", "activation_scheme": "dynamic"})");
  EXPECT_EQ(input_scale("x.weight_scale", "x.input_scale", 2), 0);
  write_scheme(R"({"qformat_weight": "fp8_e4m3", "qscheme_act": "BLOCK"})");
  EXPECT_EQ(input_scale("x.qscale_weight", "x.qscale_act", 5), 0);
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
    expect_matrix("experts.down_proj", 1, experts[1].plain(f32), 3);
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
  expect_matrix("experts.gate_up_proj", 1, second.plain(f32));
  for (const std::optional<std::int64_t> expert : {std::optional<std::int64_t>(), {2}, {-1}}) {
    EXPECT_TRUE(fails_with(ErrorCode::invalid_argument, "needs an expert from 0 to 1",
                           [&] { return checkpoint.weights("experts.gate_up_proj", expert); }));
  }
}

TEST_F(Families, ACheckpointAccountsForEveryTensor) {
  const Weight weight(fp8_block(128, 128), 2, 16);
  const RawTensor steps{"I64", {1, 1, 1, 1}, "12345678"};
  write_shards({with(weight.tensors("x"), {{"x.bias", {"BF16", {2}, "abcd"}}}),
                {{"x.input_scale", raw_scalar(2)},
                 {"x.k_scale", raw_scalar(3)},
                 {"scaled_fp8", {"F8_E4M3", {0}, ""}},
                 {"steps", steps}}});
  const Checkpoint checkpoint(src);
  EXPECT_THAT(checkpoint.files(),
              testing::ElementsAre(src / "model-1.safetensors", src / "model-2.safetensors"));
  std::vector<std::string> of_model;
  for (const auto& [name, tensor] : checkpoint.tensors()) {
    if (!tensor.is_quantization) of_model.push_back(name);
  }
  EXPECT_THAT(of_model, testing::ElementsAre("steps", "x.bias", "x.k_scale"));
  const Checkpoint::Layer& layer = checkpoint.layers().at("x");
  EXPECT_THAT(layer.tensors,
              testing::ElementsAre("x.weight", "x.weight_scale_inv", "x.input_scale"));
  EXPECT_EQ(layer.weight, "x.weight");
  EXPECT_EQ(layer.bias, "x.bias");

  const Checkpoint::Tensor& listed = checkpoint.tensors().at("steps");
  RawTensor read{listed.dtype, listed.shape, std::string(listed.bytes, ' ')};
  const std::span out = std::as_writable_bytes(std::span(read.bytes));
  checkpoint.read("steps", out);
  EXPECT_EQ(read, steps);
  EXPECT_EQ(listed.file, 1);
  EXPECT_TRUE(fails_with(ErrorCode::invalid_argument, "has 8 bytes, but out has 7",
                         [&] { checkpoint.read("steps", out.first(7)); }));

  const auto is_mapped = [&] {
    std::ostringstream maps;
    maps << std::ifstream("/proc/self/maps").rdbuf();
    return maps.str().find(src.string()) != std::string::npos;
  };
  const LinearWeights copied = checkpoint.read_weights("x");
  EXPECT_FALSE(is_mapped());
  static_cast<void>(checkpoint.weights("x"));
  EXPECT_TRUE(is_mapped());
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
