#include <gtest/gtest.h>

#include <array>
#include <vector>

#include <blockjit/blockjit.hpp>

#include "tests/allocation/counter.hpp"

namespace blockjit::test {
namespace {

TEST(Allocation, AWarmCallAndARepeatedCompileMakeNone) {
  constexpr std::int64_t kSize = 512;
  const std::vector<std::uint8_t> codes(kSize * kSize, 0x38);
  const std::vector<float> ones(kSize * kSize, 1);
  std::vector<float> out(kSize * kSize);
  const TensorView weights(codes.data(), e4m3, {kSize, kSize});
  const TensorView scales(ones.data(), f32, {4, 4});
  const GemmSpec spec{.n = kSize, .k = kSize, .a = f32, .b = fp8_block(128, 128), .bias = f32};

  for (const int threads : {1, 2}) {
    Runtime runtime({.cache_dir = "", .jit = true, .num_threads = threads});
    const PackedWeights packed = runtime.pack(weights);
    const auto call_everything = [&] {
      const int before = allocations();
      for (const std::int64_t m : {1, 4, 200, 2}) {
        for (const Operand& b : {Operand(weights, scales), Operand(packed, scales)}) {
          runtime.compile(spec)({.a = TensorView(ones.data(), f32, {m, kSize}),
                                 .b = b,
                                 .out = {out.data(), f32, {m, kSize}},
                                 .bias = {ones.data(), f32, {kSize}}});
        }
      }
      return allocations() - before;
    };
    EXPECT_GT(call_everything(), 0) << "the cold pass shows that the counter sees the library";
    EXPECT_EQ(call_everything(), 0);
    EXPECT_EQ(out[199 * kSize], kSize + 1);
  }
}

TEST(Allocation, AWarmCallAndARepeatedCompileOfATemplateMakeNone) {
  constexpr std::int64_t kM = 64;
  constexpr std::int64_t kK = 128;
  const std::vector<float> ones(kM * kK, 1);
  std::vector<std::uint8_t> codes(kM * kK);
  std::vector<float> scales(kM);
  const TemplateSpec spec{.source = Template(BLOCKJIT_SOURCE "/examples/templates/rmsnorm_fp8.cpp"),
                          .constants = {{"K", kK}, {"In", f32}}};
  Runtime runtime({.cache_dir = "", .jit = true, .num_threads = 2});
  const TemplateKernel kept = runtime.compile(spec);
  int before = 0;
  for (int pass = 0; pass < 2; ++pass) {
    before = allocations();
    runtime.compile(spec)(
        {{"x", TensorView(ones.data(), f32, {kM, kK})},
         {"weight", TensorView(ones.data(), f32, {kK})},
         {"out",
          {TensorView(codes.data(), e4m3, {kM, kK}), TensorView(scales.data(), f32, {kM, 1})}},
         {"eps", 0}});
  }
  EXPECT_EQ(allocations(), before);
  EXPECT_EQ(codes.back(), 0x7E);
  EXPECT_EQ(scales.back(), 1.0F / 448);
}

TEST(Allocation, AWarmQuantizeDequantizeOrRelayoutMakesNone) {
  constexpr std::int64_t kSize = 512;
  const Format swizzled = nvfp4.with_layout(ScaleLayout::swizzled);
  std::vector<float> values(kSize * kSize, 3);
  std::vector<std::uint8_t> bytes(kSize * kSize);
  const TensorView plain(values.data(), f32, {kSize, kSize});
  const TensorView codes(bytes.data(), e2m1, {kSize, kSize});
  const TensorView rows(&bytes[kSize * 256], e4m3, {kSize, 32});
  const TensorView tiles(&bytes[kSize * 288], e4m3, {kSize * 32});
  float scale = 0;
  const TensorView global(&scale, f32, {});

  Runtime runtime({.cache_dir = "", .jit = true, .num_threads = 2});
  const auto quantize = runtime.compile(QuantizeSpec{.k = kSize, .out = nvfp4});
  const auto relayout = runtime.compile(RelayoutSpec{.k = kSize, .in = nvfp4, .out = swizzled});
  const auto dequantize = runtime.compile(DequantizeSpec{.k = kSize, .in = swizzled});
  int before = 0;
  for (int pass = 0; pass < 2; ++pass) {
    before = allocations();
    quantize({.in = plain, .out = {codes, rows}, .computed_encode_scale = global});
    relayout({.in = rows, .out = tiles});
    scale = 2 / scale;
    dequantize({.in = {codes, tiles}, .out = plain, .decode_scale = global});
  }
  EXPECT_EQ(allocations() - before, 0);
  EXPECT_FLOAT_EQ(values.back(), 12);
}

TEST(Allocation, AWarmLayerMakesNone) {
  constexpr std::int64_t kSize = 512;
  const std::vector<std::uint8_t> ones(kSize * kSize / 2, 0x22);
  const std::vector<std::uint8_t> scales(kSize * kSize / 32, 127);
  const std::vector<float> in(kSize * kSize, 3);
  std::vector<float> out(2 * kSize * kSize);
  const LinearWeights part{.format = mxfp4,
                           .codes = {ones.data(), e2m1, {kSize, kSize}},
                           .scales = {scales.data(), e8m0, {kSize, kSize / 32}}};

  Runtime runtime({.cache_dir = "", .jit = true, .num_threads = 2});
  const Linear layer = Linear::fused(runtime, {part, part}, {.in = f32, .quantize_input = true});
  int before = 0;
  for (int pass = 0; pass < 2; ++pass) {
    before = allocations();
    for (const std::int64_t m : {1, 512}) {
      layer({.in = {in.data(), f32, {m, kSize}}, .out = {out.data(), f32, {m, 2 * kSize}}});
    }
  }
  EXPECT_EQ(allocations() - before, 0);
  EXPECT_EQ(out.back(), 3 * kSize);
}

TEST(Allocation, WarmExpertsAndGroupedGemmsMakeNoneWithAnyRouting) {
  constexpr std::int64_t kSize = 128;
  const std::vector<std::uint8_t> ones(4 * kSize * kSize, 0x38);
  const std::vector<float> in(kSize * kSize, 1);
  std::vector<float> out(kSize * kSize);
  std::vector<std::int32_t> ids(kSize);
  const LinearWeights part{.format = fp8_tensor,
                           .codes = {ones.data(), e4m3, {kSize, kSize}},
                           .scales = {in.data(), f32, {}}};

  Runtime runtime({.cache_dir = "", .jit = true, .num_threads = 2});
  const Experts layer(runtime, {4, {{part, part}, part}},
                      {.top_k = 1, .in = f32, .quantize_input = true});
  const GemmKernel grouped = runtime.compile(
      GemmSpec{.n = 2 * kSize, .k = kSize, .b = fp8_tensor, .groups = 2, .gate = Gate::silu});
  int before = 0;
  for (const std::int64_t m : {kSize, kSize, std::int64_t{7}, std::int64_t{1}}) {
    if (m == kSize) before = allocations();
    for (std::int64_t token = 0; token < m; ++token)
      ids[token] = static_cast<int>(token * m % 5) - 1;
    const TensorView rows(in.data(), f32, {m, kSize});
    const TensorView result(out.data(), f32, {m, kSize});
    layer({.in = rows,
           .ids = {ids.data(), int32, {m, 1}},
           .weights = {in.data(), f32, {m, 1}},
           .out = result});
    const std::array<std::int64_t, 4> ranges{m / 2, 0, m - m / 2, m / 2};
    grouped({.a = rows,
             .b = {{ones.data(), e4m3, {2, 2 * kSize, kSize}}, {in.data(), f32, {2}}},
             .out = result,
             .group_starts = {ranges.data(), int64, {2}},
             .group_counts = {&ranges[2], int64, {2}}});
  }
  EXPECT_EQ(allocations() - before, 0);
  EXPECT_EQ(out.front(), kSize * kSize);
}

}  // namespace
}  // namespace blockjit::test
