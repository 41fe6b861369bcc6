// Layouts that only a config, a header or a marker tells from the usual one.

#include "tests/checkpoint/layer_checks.hpp"

namespace blockjit::test {
namespace {

class Layouts : public LayerChecks {
 protected:
  static RawTensors modelopt(const Weight& weight, const std::string& layer = "x") {
    return {{layer + ".weight", weight.codes},
            {layer + ".weight_scale", weight.scales},
            {layer + ".weight_scale_2", raw_scalar(kDecodeScale)}};
  }

  static RawTensors comfy(const Weight& weight, const std::string& layer = "x") {
    return with(modelopt(weight, layer), {{layer + ".weight", swapped_nibbles(weight.codes)},
                                          {layer + ".weight_scale", swizzled(weight.scales)}});
  }

  /// Its swizzled scales need no padding, so both layouts have the same shapes.
  const Weight aligned{nvfp4, 128, 128};
  const Weight ragged{nvfp4, 144, 96};
  const RawTensors marker{{"x.comfy_quant", text_tensor(R"({"format": "nvfp4"})")}};
};

// The third takes several tiles, which start inside the bands of 128 rows.
TEST_F(Layouts, ComfyUiMarksNvfp4WithATensor) {
  for (const Weight& weight : {aligned, ragged, Weight(nvfp4, 272, 2640)}) {
    write_model(with(comfy(weight), marker));
    expect_layer(weight, decoded);
  }
  write_model(with(with(comfy(ragged), marker),
                   {{"x.weight_scale", reshaped(swizzled(ragged.scales), {256, 8}, "U8")}}));
  expect_layer(ragged, decoded);
}

TEST_F(Layouts, ComfyUiMayDescribeLayersInTheHeaderWithoutTheirPrefix) {
  write_model(comfy(aligned, "model.diffusion_model.x"),
              {{"_quantization_metadata",
                R"({"format_version": "1.0", "layers": {"x": {"format": "nvfp4"}}})"}});
  expect_matrix("model.diffusion_model.x", {}, aligned.plain(f32, decoded));
  run_convert();
  EXPECT_EQ(SafetensorsFile(dst / kModel).metadata(),
            (SafetensorsFile::Metadata{{"format", "pt"}}));
}

TEST_F(Layouts, ComfyUiHasFp8AndSwizzledMxfp8) {
  const Weight fp8(fp8_tensor, 40, 96);
  write_model(
      {{"x.weight", fp8.codes},
       {"x.weight_scale", reshaped(fp8.scales, {})},
       {"x.comfy_quant",
        text_tensor(R"({"format": "float8_e4m3fn", "full_precision_matrix_mult": true})")}});
  expect_layer(fp8);
  write_model({{"x.weight", fp8.codes},
               {"x.scale_weight", reshaped(fp8.scales, {})},
               {"x.scale_input", raw_scalar(1)},
               {"model.scaled_fp8", {"F8_E4M3", {2}, {0, 0}}}});
  expect_layer(fp8);
  const Weight mx(mxfp8, 160, 96);
  write_model({{"x.weight", mx.codes},
               {"x.weight_scale", swizzled(mx.scales)},
               {"x.comfy_quant", text_tensor(R"({"format": "mxfp8"})")}});
  expect_layer(mx);
}

TEST_F(Layouts, ABiasShowsHowManyOfComfyUisRowsArePadding) {
  const Weight weight(nvfp4, 10, 32);
  RawTensors tensors = with(comfy(weight), marker);
  tensors["x.weight"].shape[0] = 16;
  tensors["x.weight"].bytes.resize(16 * 16);
  tensors["x.bias"] = {"BF16", {10}, std::string(20, '\0')};
  write_model(tensors);
  EXPECT_EQ(converted().at("x.weight"), raw(weight.plain(bf16, decoded)));
  expect_matrix("x", {}, weight.plain(f32, decoded));
  tensors["x.comfy_quant"] = text_tensor(R"({"format": "nvfp4", "orig_shape": [10, 30]})");
  write_model(tensors);
  EXPECT_TRUE(rejected(kUnsupported, "by its bias or marker that is [10, 30]"));
}

TEST_F(Layouts, ModelOptsKeysAreReadFromEachPlaceThatHoldsThem) {
  const std::string both =
      R"({"quant_algo": "NVFP4", "swap_weight_nibbles": true,
          "checkpoint_weight_scale_layout": "swizzled"})";
  write_model(comfy(aligned), {{"quantization_config", both}});
  expect_layer(aligned, decoded);
  write_model(comfy(aligned));
  write_file(src / "hf_quant_config.json", R"({"quantization": )" + both + "}");
  expect_layer(aligned, decoded);
  fs::remove(src / "hf_quant_config.json");

  write_scheme(R"({"swap_weight_nibbles": true, "checkpoint_weight_scale_layout": "linear"})");
  write_model(with(modelopt(aligned), {{"x.weight", swapped_nibbles(aligned.codes)}}));
  expect_layer(aligned, decoded);
  write_scheme(R"({"swap_weight_nibbles": false, "checkpoint_weight_scale_layout": "swizzled"})");
  write_model(with(modelopt(aligned), {{"x.weight_scale", swizzled(aligned.scales)}}));
  expect_layer(aligned, decoded);
}

TEST_F(Layouts, AFileThatModelOptMayHaveSwizzledIsReadOnlyIfSomethingShowsIt) {
  const SafetensorsFile::Metadata header{
      {"quantization_config", R"({"quant_algo": "NVFP4", "producer": {"name": "modelopt"}})"},
      {"_quantization_metadata", R"({"layers": {"x": {"format": "nvfp4"}}})"}};
  for (const RawTensor& scales : {ragged.scales, swizzled(ragged.scales)}) {
    write_model(with(modelopt(ragged), {{"x.weight_scale", scales}}), header);
    expect_layer(ragged, decoded);
  }
  write_model(with(modelopt(aligned), {{"x.weight_scale", swizzled(aligned.scales)}}), header);
  EXPECT_TRUE(rejected(kUnsupported, "fits both row-major and swizzled scales"));
  write_scheme(R"({"checkpoint_weight_scale_layout": "swizzled"})");
  expect_layer(aligned, decoded);
}

TEST_F(Layouts, ABiasShowsHowManyOfModelOptsRowsArePadding) {
  const Weight weight(nvfp4, 10, 32);
  RawTensors tensors = modelopt(weight);
  for (RawTensor* padded : {&tensors["x.weight"], &tensors["x.weight_scale"]}) {
    padded->shape[0] = 16;
    padded->bytes.resize(16 * padded->shape[1]);
  }
  tensors["x.bias"] = {"BF16", {10}, std::string(20, '\0')};
  write_model(tensors, {{"quantization_config", R"({"producer": {"name": "modelopt"}})"}});
  EXPECT_EQ(converted().at("x.weight"), raw(weight.plain(bf16, decoded)));
  expect_matrix("x", {}, weight.plain(f32, decoded));
}

// ModelOpt pads 14 columns of scales to 16 whether or not it swizzles them.
TEST_F(Layouts, PaddingAloneDoesNotShowThatModelOptSwizzled) {
  const Weight weight(nvfp4, 128, 14 * 16);
  write_model(with(modelopt(weight), {{"x.weight_scale", swizzled(weight.scales)}}),
              {{"quantization_config", R"({"producer": {"name": "modelopt"}})"}});
  EXPECT_TRUE(rejected(kUnsupported, "fits both row-major and swizzled scales"));
}

// Both blocks make a grid of 2x2, so only the names tell them apart.
TEST_F(Layouts, EachLayerOfMixedPrecisionHasItsOwnFormat) {
  const Weight wide(fp8_block(128, 128), 160, 160);
  const Weight narrow(fp8_block(96, 96), 160, 160);
  const Weight mx(mxfp8, 8, 64);
  write_model(with(modelopt(ragged), {{"wide.weight", wide.codes},
                                      {"wide.weight_scale", reshaped(wide.scales, {2, 1, 2, 1})},
                                      {"narrow.weight", narrow.codes},
                                      {"narrow.weight_scale", narrow.scales},
                                      {"mx.weight", mx.codes},
                                      {"mx.weight_scale", mx.scales}}));
  const std::string modelopt = R"({"quant_algo": "MIXED_PRECISION", "quantized_layers": {
      "x": {"quant_algo": "NVFP4", "group_size": 16}, "mx": {"quant_algo": "MXFP8"},
      "wide": {"quant_algo": "FP8_PB_WO"}, "narrow": {"quant_algo": "FP8_PB_WO", "group_size": 96}}})";
  const std::string quark = R"({"quant_method": "quark", "layer_quant_config": {
      "w*": {"weight": {"dtype": "fp8_e4m3", "qscheme": "per_block", "block_size": [128, 128]}},
      "*w*": {"weight": {"dtype": "fp8_e4m3", "qscheme": "per_block", "block_size": [96, 96]}},
      "mx": {"weight": {"dtype": "fp8_e4m3", "qscheme": "per_group", "group_size": 32}}}})";
  for (const std::string& scheme : {modelopt, quark}) {
    write_scheme(scheme);
    EXPECT_EQ(converted(), (RawTensors{{"x.weight", raw(ragged.plain(bf16, decoded))},
                                       {"wide.weight", raw(wide.plain())},
                                       {"narrow.weight", raw(narrow.plain())},
                                       {"mx.weight", raw(mx.plain())}}));
    expect_matrix("narrow", {}, narrow.plain(f32));
  }
}

// With slices of 96 rows, one grid for the whole would have the same shape.
TEST_F(Layouts, MimoStartsItsBlocksAnewInEachSlice) {
  const std::string name = "self_attn.qkv_proj";
  write_file(src / "config.json",
             std::string(R"({"attention_projection_layout": "fused_qkv", "num_attention_heads": 4,
                             "num_key_value_heads": 2, "quantization_config": )") +
                 kBlocks128 + "}");
  for (const auto& [rows, k] : {std::pair{96, 200}, {320, 2000}}) {
    const std::array slices{Weight(fp8_block(128, 128), rows, k, 1),
                            Weight(fp8_block(128, 128), rows, k, 2)};
    write_model({{name + ".weight", joined_rows({slices[0].codes, slices[1].codes})},
                 {name + ".weight_scale_inv", joined_rows({slices[0].scales, slices[1].scales})}});
    const std::array halves{slices[0].plain(f32), slices[1].plain(f32)};
    GuardedMatrix plain(f32, 2 * rows, k);
    const std::int64_t height = rows;
    plain.fill([&](std::int64_t n, std::int64_t col) {
      return halves.at(n / height).bits(n % height, col);
    });
    EXPECT_EQ(converted({.to = f32}), (RawTensors{{name + ".weight", raw(plain)}}));
    expect_matrix(name, {}, plain);
  }
  const std::vector<Spec> of_a_rank = model_specs(src, {.tp = 2, .a = bf16});
  ASSERT_EQ(of_a_rank.size(), 1);
  EXPECT_EQ(to_string(of_a_rank[0]), "gemm n=320 k=2000 a=bf16 b=e4m3:64x128 out=bf16");
}

TEST_F(Layouts, ASignOfAnUnknownLayoutInAConfigIsNamed) {
  write_model(modelopt(aligned));
  const std::string quark = R"({"quant_method": "quark", )";
  for (const auto& [scheme, sign] :
       {std::pair<std::string, const char*>{R"({"checkpoint_weight_scale_layout": "8x4"})",
                                            "'8x4'"},
        {R"({"swap_weight_nibbles": "yes"})", "'swap_weight_nibbles'"},
        {R"({"weights_are_shuffled": true})", "'weights_are_shuffled'"},
        {R"({"weight_scale_encoding": "csf"})", "'weight_scale_encoding'"},
        {R"({"quant_algo": "NVFP4_NEXT"})", "'NVFP4_NEXT'"},
        {R"({"quantized_layers": {"x": {"pre_quant_scale": true}}})", "'pre_quant_scale'"},
        {R"({"format": "marlin-24", "config_groups": {}})", "'marlin-24'"},
        {quark + R"("algo_config": [{"name": "rotation"}]})", "'rotation'"},
        {quark + R"("export": {"weight_format": "fake_quantized"}})", "'fake_quantized'"},
        {quark + R"("global_quant_config": {"weight": {"dtype": "fp6_e2m3"}}})", "'fp6_e2m3'"},
        {quark + R"("global_quant_config": {"weight":
             {"dtype": "fp8_e4m3", "qscheme": "per_channel", "ch_axis": 1}}})",
         "'ch_axis'"}}) {
    write_scheme(scheme);
    EXPECT_TRUE(rejected(kUnsupported, sign));
  }
  write_scheme(R"({"weights_are_shuffled": false, "packed_modules_mapping": {"qkv": ["q"]}})");
  expect_layer(aligned, decoded);
}

// Blocks of 96 and of 128 both fit this weight.
TEST_F(Layouts, ABlockThatIsNoWholeNumberIsNotTakenFor128) {
  write_model(Weight(fp8_block(96, 96), 160, 160).tensors("x"));
  write_scheme(R"({"quant_algo": "FP8_PB_WO", "group_size": "96"})");
  EXPECT_TRUE(rejected(kBadFile, R"(group_size is "96", but must be a whole number)"));
  write_scheme(
      R"({"qformat_weight": "fp8_e4m3", "qscheme_weight": "BLOCK", "block_size_out": 96})");
  EXPECT_TRUE(rejected(kBadFile, "block_size_in is null"));
}

TEST_F(Layouts, ASignOfAnUnknownLayoutInAFileIsNamed) {
  for (const auto& [name, tensor, sign] :
       {std::tuple{"x.comfy_quant", text_tensor(R"({"format": "int8_tensorwise"})"),
                   "'int8_tensorwise'"},
        {"x.comfy_quant", text_tensor(R"({"format": "nvfp4", "group_order": 2})"), "'group_order'"},
        {"x.weight_permutation", raw_scalar(1), "'x.weight_permutation'"},
        {"x.channel_scale", raw_scalar(1), "'x.channel_scale'"},
        {"x.other_quant.state", raw_scalar(1), "'x.other_quant.state'"}}) {
    write_model(with(modelopt(aligned), {{name, tensor}}));
    EXPECT_TRUE(rejected(kUnsupported, sign));
  }
  write_model(modelopt(aligned), {{"fp4_scale_layout", "tiled"}});
  EXPECT_TRUE(rejected(kUnsupported, "'fp4_scale_layout' set to 'tiled'"));
  write_model(with(modelopt(aligned), {{"x.comfy_quant", text_tensor("nvfp4")}}));
  EXPECT_TRUE(rejected(kBadFile, "cannot read 'x.comfy_quant'"));
  write_model(comfy(ragged));
  EXPECT_TRUE(rejected(kBadFile, "Swizzled scales have that shape, but no"));
  write_model(with(modelopt(aligned), {{"y", aligned.codes}, {"y_scale", raw_scalar(1)}}));
  EXPECT_TRUE(rejected(kUnsupported, "seems to be scaled by 'y_scale'"));
}

TEST_F(Layouts, SignsThatDisagreeAreNamed) {
  write_model(with(with(comfy(aligned), marker), modelopt(aligned, "y")));
  EXPECT_TRUE(rejected(kUnsupported, "fits both ComfyUI's layout and ModelOpt's"));
  write_model(with(modelopt(ragged), marker));
  EXPECT_TRUE(rejected(kBadFile, "nvfp4:swizzled needs [256, 8], by 'x.comfy_quant'"));
  write_model(with(comfy(aligned), marker));
  write_scheme(R"({"swap_weight_nibbles": false})");
  EXPECT_TRUE(rejected(kUnsupported, "disagree on the order of nibbles"));
  write_model(modelopt(aligned));
  write_scheme(R"({"quantized_layers": {"x": {"quant_algo": "FP8"}}})");
  EXPECT_TRUE(rejected(kBadFile, "config.json says that it is e4m3:tensor"));
}

}  // namespace
}  // namespace blockjit::test
