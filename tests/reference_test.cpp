#include <gtest/gtest.h>
#ifdef __x86_64__
#include <immintrin.h>
#endif

#include <array>
#include <bit>
#include <cmath>
#include <random>

#include "runtime/ops/gemm/reference.hpp"
#include "runtime/reference/elements.hpp"
#include "runtime/reference/scale_grid.hpp"

namespace blockjit::reference {
namespace {

#ifdef __aarch64__
std::uint32_t hardware_f16(float value) {
  float half = 0;  // The instruction clears the rest of the register.
  asm("fcvt %h0, %s1" : "=w"(half) : "w"(value));
  return std::bit_cast<std::uint32_t>(half);
}
#else
[[gnu::target("f16c")]] std::uint32_t hardware_f16(float value) {
  return _mm_extract_epi16(_mm_cvtps_ph(_mm_set_ss(value), _MM_FROUND_TO_NEAREST_INT), 0);
}
#endif

TEST(Reference, E4m3FollowsItsDefinition) {
  EXPECT_EQ(decode(e4m3, 0x7E), 448);
  EXPECT_EQ(decode(e4m3, 0x78), 256);
  EXPECT_EQ(decode(e4m3, 0x38), 1);
  EXPECT_EQ(decode(e4m3, 0x08), 0x1p-6);
  for (int m = 0; m < 8; ++m) EXPECT_EQ(decode(e4m3, 0x80 + m), -m * 0x1p-9);
  EXPECT_TRUE(std::signbit(decode(e4m3, 0x80)));
  EXPECT_TRUE(std::isnan(decode(e4m3, 0x7F)));
  EXPECT_TRUE(std::isnan(decode(e4m3, 0xFF)));
  EXPECT_EQ(encode(e4m3, 1e9), 0x7EU);
  EXPECT_EQ(encode(e4m3, 1.0625), 0x38U);
  EXPECT_EQ(encode(e4m3, 1.1875), 0x3AU);
}

TEST(Reference, E8m0IsAPowerOfTwo) {
  EXPECT_EQ(decode(e8m0, 0), 0x1p-127);
  EXPECT_EQ(decode(e8m0, 120), 0x1p-7);
  EXPECT_TRUE(std::isnan(decode(e8m0, 255)));
}

TEST(Reference, FloatsAgreeWithTheHardware) {
  std::mt19937 random(1);
  for (int i = 0; i < 200'000; ++i) {
    const auto bits =
        static_cast<std::uint32_t>(random() & (i % 2 == 0 ? ~0U : ~0xFFFU));  // Ties too.
    const auto value = std::bit_cast<float>(bits);
    if (std::isnan(value)) continue;
    ASSERT_EQ(decode(f32, bits), value);
    ASSERT_EQ(encode(f32, value), bits);
    ASSERT_EQ(encode(f16, value), hardware_f16(value));
    ASSERT_EQ(decode(bf16, bits >> 16), std::bit_cast<float>(bits & 0xFFFF0000));
  }
  EXPECT_EQ(encode(bf16, 0x1p-127), 0x0040U);
}

TEST(Reference, SwizzledOffsetsAreTheDocumentedOnes) {
  for (const auto& [r, c, offset] : std::vector<std::array<int, 3>>{
           {1, 0, 16}, {32, 0, 4}, {0, 4, 512}, {127, 3, 511}, {128, 0, 1024}, {199, 7, 1659}}) {
    EXPECT_EQ(swizzled_offset(ScaleLayout::swizzled, r, c, 8), offset);
  }
  EXPECT_EQ(swizzled_offset(ScaleLayout::swizzled8x4, 9, 5, 6), 64 + 32 + 4 + 1);
}

TEST(Reference, GemmMatchesAWorkedExample) {
  const std::array<float, 4> a{1, 2, 3, 4};
  const std::array<std::uint8_t, 8> codes{0x38, 0x40, 0xB8, 0x00,
                                          0x48, 0x38, 0x38, 0x30};  // 1 2 -1 0, 4 1 1 .5
  const std::array<float, 4> scales{1, 10, -2, 100};
  const std::array<float, 2> bias{7, 9};
  const float alpha = 0.5;
  const GemmArgs args{
      .a = TensorView(a.data(), f32, {1, 4}),
      .b = {TensorView(codes.data(), e4m3, {2, 4}), TensorView(scales.data(), f32, {2, 2})},
      .bias = {bias.data(), f32, {2}},
      .alpha = {&alpha, f32, {}}};
  EXPECT_EQ(gemm({.n = 2, .k = 4, .b = fp8_block(1, 2)}, args, {0}, {0, 1}),
            (std::vector{0.5 * (5 - 30) + 7, 0.5 * (-12 + 500) + 9}));
}

TEST(Reference, ErrorIsRelativeAndKeepsNan) {
  EXPECT_DOUBLE_EQ(relative_error({3e-20, 5e-20}, {3e-20, 4e-20}), 0.2);
  EXPECT_TRUE(std::isnan(relative_error({NAN, 1}, {1, 1})));
}

}  // namespace
}  // namespace blockjit::reference
