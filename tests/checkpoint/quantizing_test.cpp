// Converting to FP8 and FP4.

#include <cmath>

#include "runtime/ops/gemm/reference.hpp"
#include "runtime/ops/quantize/reference.hpp"
#include "tests/checkpoint/fixture.hpp"
#include "tests/support/cast_case.hpp"
#include "tests/support/linear_case.hpp"

namespace blockjit::test {
namespace {

using Quantizing = Conversion;

constexpr std::array kTargets{fp8_block(128, 128), nvfp4, mxfp4};
constexpr ErrorCode kInvalid = ErrorCode::invalid_argument;

// The shapes take several tiles, down and across.
TEST_F(Quantizing, GivesTheReferencesBytesAndReportsTheirError) {
  for (const GuardedMatrix& plain :
       {bell_rows(bf16, 300, 2080), bell_rows(f16, 3, 33056), bell_rows(f32, 5, 32)}) {
    write_model({{"x.weight", raw(plain)}});
    for (const Format& to : kTargets) {
      Weight expected(to, plain.rows(), plain.cols());
      float global = 0;
      const TensorView scale = to == nvfp4 ? TensorView(&global, f32, {}) : TensorView();
      reference::quantize(
          {.k = plain.cols(), .in = plain.view().dtype(), .out = to},
          {.in = plain.view(), .out = expected.operand.operand(), .computed_encode_scale = scale});
      const bool is_fp8 = to.element() == e4m3;
      RawTensors tensors{
          {is_fp8 ? "x.weight" : "x.weight_packed", raw(expected.operand.values)},
          {is_fp8 ? "x.weight_scale_inv" : "x.weight_scale", raw(expected.operand.scales)}};
      if (scale) tensors["x.weight_global_scale"] = raw_scalar(global, {1});

      fs::remove_all(dst);
      const double error = run_convert({.to = to}).layers.at(0).error.value_or(-1);
      EXPECT_EQ(read_shard(dst / kModel), tensors);
      const GuardedMatrix restored = expected.plain(f32, {.encode_scale = scale});
      EXPECT_NEAR(error, reference::relative_error(values_of(restored), values_of(plain)), 1e-9);
    }
  }
}

TEST_F(Quantizing, ZerosStayZeros) {
  GuardedMatrix half = bell_rows(bf16, 256, 128);
  half.fill(
      [&](std::int64_t row, std::int64_t col) { return row < 128 ? 0 : half.bits(row, col); });
  const RawTensor zeros{"BF16", {128, 128}, std::string(128 * 128 * 2, '\0')};
  write_model({{"half.weight", raw(half)}, {"zeros.weight", zeros}});
  for (const Format& to : kTargets) {
    const fs::path back = folder.path() / to_string(to);
    fs::remove_all(dst);
    const ConvertReport report = run_convert({.to = to});
    EXPECT_LT(report.layers.at(0).error.value_or(1), 0.2);
    EXPECT_EQ(report.layers.at(1).error, 0);
    convert(shared_runtime(), dst, back);
    EXPECT_EQ(read_shard(back / kModel).at("zeros.weight"), zeros);
    EXPECT_TRUE(read_shard(back / kModel).at("half.weight").bytes.starts_with(zeros.bytes));
  }
}

TEST_F(Quantizing, LeavesEmbeddingsNormsRoutersAndTheHeadAloneAndSaysSo) {
  const RawTensor matrix = raw(bell_rows(bf16, 4, 32));
  RawTensors tensors{{"m.0.odd.weight", raw(bell_rows(bf16, 4, 40))},
                     {"m.0.experts.down_proj", stacked({matrix, matrix})}};
  for (const std::string name :
       {"m.embed_tokens", "m.0.q_norm", "m.0.mlp.gate", "m.0.mlp.gate_proj", "m.0.o_proj",
        "m.1.up_proj", "m.11.up_proj", "lm_head"}) {
    tensors[name + ".weight"] = matrix;
  }
  write_model(tensors);
  write_file(src / "config.json", "{}");
  const auto scheme = [&] {
    return json::parse(read_file(dst / "config.json"))["quantization_config"];
  };

  const RawTensors fp4 = converted({.to = mxfp4, .skip = {"*.o_proj.weight", "m.1"}});
  EXPECT_EQ(scheme()["ignore"], json({"lm_head", "m.0.experts", "m.0.mlp.gate", "m.0.o_proj",
                                      "m.0.odd", "m.0.q_norm", "m.1.up_proj", "m.embed_tokens",
                                      R"(re:(.*\.)?m\.((vision_)?model\.)*0\.experts(\..*)?$)"}));
  EXPECT_EQ(fp4.at("m.0.mlp.gate.weight"), matrix);
  EXPECT_TRUE(fp4.contains("m.0.mlp.gate_proj.weight_packed"));

  const RawTensors fp8 = converted({.to = fp8_block(128, 128)});
  EXPECT_EQ(scheme()["modules_to_not_convert"],
            json({"lm_head", "m.0.mlp.gate", "m.0.q_norm", "m.embed_tokens"}));
  EXPECT_EQ(fp8.at("m.0.experts.down_proj"), stacked(std::vector(2, fp8.at("m.0.o_proj.weight"))));
  EXPECT_EQ(fp8.at("m.0.experts.down_proj_scale_inv"),
            stacked(std::vector(2, fp8.at("m.0.o_proj.weight_scale_inv"))));
}

RawTensor peaking_at(double peak, std::int64_t k = 16) {
  GuardedMatrix matrix = bell_rows(bf16, 2, k, 0);
  matrix.set(1, 3, -peak);
  return raw(matrix);
}

TEST_F(Quantizing, SiblingsOfOneInputWidthShareAGlobalScaleWhateverTheirNames) {
  write_shards({{{"0.gate_proj.weight", peaking_at(21)},
                 {"0.down_proj.weight", peaking_at(21)},
                 {"2.in_proj_b.weight", peaking_at(21)},
                 {"2.wider.weight", peaking_at(21, 32)}},
                {{"0.up_proj.weight", peaking_at(84)},
                 {"1.up_proj.weight", peaking_at(42)},
                 {"2.in_proj_a.weight", peaking_at(168)}}});
  const RawTensors tensors = converted({.to = nvfp4});
  for (const auto& [layer, scale] : {std::pair{"0.gate_proj", 32},
                                     {"0.up_proj", 32},
                                     {"0.down_proj", 128},
                                     {"1.up_proj", 64},
                                     {"2.in_proj_a", 16},
                                     {"2.in_proj_b", 16},
                                     {"2.wider", 128}}) {
    EXPECT_EQ(tensors.at(std::string(layer) + ".weight_global_scale"), raw_scalar(scale, {1}));
  }
}

TEST_F(Quantizing, ALayerThatASharedGlobalScaleWouldEraseIsAnError) {
  write_model({{"0.large.weight", peaking_at(0x1p24)}, {"0.small.weight", peaking_at(1)}});
  EXPECT_TRUE(rejected(ErrorCode::unsupported, "'0.small.weight'", {.to = nvfp4}));
}

TEST_F(Quantizing, WhatCannotBeMeantIsAnError) {
  GuardedMatrix plain = bell_rows(f16, 4, 32);
  plain.set(2, 2, INFINITY);
  write_model({{"x.weight", raw(plain)}});
  for (const Format& to : kTargets) {
    EXPECT_TRUE(rejected(ErrorCode::bad_file, "has a NaN or an infinity", {.to = to}));
  }
  EXPECT_TRUE(rejected(kInvalid, "the glob 'y' matches no layer", {.to = mxfp4, .skip = {"y"}}));
  EXPECT_TRUE(rejected(kInvalid, "Each is left alone: skipped", {.to = mxfp4, .skip = {"*"}}));
  EXPECT_TRUE(rejected(kInvalid, "skip is for quantizing", {.skip = {"x"}}));
  EXPECT_TRUE(
      rejected(kInvalid, "is for reading FP8", {.to = kTargets[0], .source = {.block_size = 64}}));
  EXPECT_TRUE(rejected(kInvalid, "to is mxfp8", {.to = mxfp8}));
  write_model(Weight(fp8_block(128, 128), 4, 32).tensors("x"));
  EXPECT_TRUE(rejected(kInvalid, "is already e4m3:128x128", {.to = kTargets[0]}));
}

// The first shape takes several tiles, down and across.
TEST_F(Quantizing, Fp8BecomesFp4AsItWouldThroughF32) {
  for (const auto& [format, n, k] : {std::tuple{kTargets[0], 130, 33056}, {fp8_row, 5, 64}}) {
    const Weight weight(format, n, k);
    const Weight odd(format, 4, 40);
    for (const Format& to : {nvfp4, mxfp4}) {
      write_model({{"x.weight", raw(weight.plain(f32))}, {"odd.weight", raw(odd.plain(bf16))}});
      const RawTensors expected = converted({.to = to});
      RawTensors tensors = weight.tensors("x");
      tensors.merge(odd.tensors("odd"));
      tensors["x.input_scale"] = raw_scalar(2);
      write_model(tensors);
      EXPECT_EQ(converted({.to = to}), expected);
    }
  }
  fs::remove_all(dst);
  EXPECT_EQ(run_convert({.to = mxfp4, .dry_run = true}).layers.front().to, bf16);
}

}  // namespace
}  // namespace blockjit::test
