#include <cmath>

#include "tests/support/cast_case.hpp"
#include "tests/support/helpers.hpp"

namespace blockjit::test {
namespace {

TestOperand random_operand(const Format& format, std::int64_t m, std::int64_t k) {
  std::mt19937_64 random(1);
  return {format, m, k, Spacing::dense, Flush::end, random};
}

/// Row r has the scale `r`, over every code. A NaN code takes another path than its neighbours
/// would, so `with_nan` says whether to have them.
TestOperand every_code(const Format& format, std::int64_t scales, bool with_nan) {
  TestOperand in(format, scales, 256, Spacing::dense, Flush::end);
  in.values.fill([&](std::int64_t row, std::int64_t col) {
    const std::int64_t code = (row + col) % 256;
    return !with_nan && format.element() == e4m3 && code % 128 == 127 ? 0 : code;
  });
  in.scales.fill([](std::int64_t row, std::int64_t /*col*/) { return row; });
  return in;
}

TEST(Dequantize, EveryCodeIsRightUnderEveryScaleByte) {
  for (const Format& format : {mxfp8, mxfp4, nvfp4}) {
    for (const DType out : {f32, f16, bf16}) {
      for (const bool with_nan : {false, true}) {
        const TestOperand in = every_code(format, 256, with_nan);
        for (const float global : {1.0F, 0.0123F, 0x1p-140F, -0x1p118F}) {
          EXPECT_TRUE(dequantizes_right({.k = 256, .in = format, .out = out}, in,
                                        {.global_scale = global}));
        }
      }
    }
  }
}

TEST(Dequantize, AnEncodeScaleDividesEveryScaleByte) {
  const TestOperand in = every_code(nvfp4, 256, false);
  for (const float global : {81.3F, 0x1p-118F, 0x1.234p118F}) {
    EXPECT_TRUE(dequantizes_right({.k = 256, .in = nvfp4, .out = f32}, in,
                                  {.global_scale = global, .divides = true}));
  }
}

TEST(Dequantize, EveryCodeIsRightUnderEveryF16AndBf16Scale) {
  for (const DType scale : {f16, bf16}) {
    const Format format = fp8_row.with_scale_type(scale);
    EXPECT_TRUE(dequantizes_right({.k = 256, .in = format, .out = scale},
                                  every_code(format, 65536, false)));
  }
}

TEST(Dequantize, SubnormalsSurviveAndOverflowIsInfinite) {
  const std::array<std::uint8_t, 3> codes{0x38, 0xFE, 0x7F};  // 1, -448 and NaN.
  const std::array<std::uint8_t, 3> scales{0, 254, 127};
  for (const Place& place : places()) {
    std::array<std::uint16_t, 3> out{};
    invoke(place.compile(DequantizeSpec{.k = 1, .in = mxfp8, .out = bf16}),
           {.in = {TensorView(codes.data(), e4m3, {3, 1}), TensorView(scales.data(), e8m0, {3, 1})},
            .out = TensorView(out.data(), bf16, {3, 1})});
    EXPECT_THAT(out, testing::ElementsAre(0x0040, 0xFF80, 0x7FFF));
  }
}

TEST(Dequantize, Fp4ShapesAreRightWithNanInThePadding) {
  for (const auto& [m, k] : {std::pair{128, 64}, {256, 128}, {120, 64}, {200, 256}, {131, 2880}}) {
    for (const char* text : {"nvfp4", "nvfp4:swizzled", "mxfp4", "mxfp4:swizzled"}) {
      const Format format = Format::parse(text);
      for (const DType out : {f16, bf16}) {
        EXPECT_TRUE(
            dequantizes_right({.k = k, .in = format, .out = out}, random_operand(format, m, k)));
      }
    }
  }
}

TEST(Dequantize, Fp8BlocksMayBeTinyRaggedOrWhole) {
  const Format tiny = fp8_block(2, 2);
  EXPECT_TRUE(dequantizes_right({.k = 4, .in = tiny, .out = bf16}, random_operand(tiny, 4, 4)));
  for (const Format& format : {fp8_block(128, 128), fp8_block(7, 100), fp8_row, fp8_tensor}) {
    EXPECT_TRUE(dequantizes_right({.k = 4500, .in = format, .out = bf16},
                                  random_operand(format, 150, 4500)));
  }
}

TEST(Dequantize, AnOutputThatBypassesTheCacheIsRightAtAnyAlignment) {
  const DequantizeSpec spec{.k = 4096, .in = fp8_block(128, 128), .out = f32};
  TestOperand in = random_operand(spec.in, 1030, spec.k);
  in.values.set(7, 9, NAN);
  ThreadExecutor threads(3);
  for (const Spacing spacing : {Spacing::dense, Spacing::padded_rows}) {
    EXPECT_TRUE(dequantizes_right(spec, in, {.out = spacing, .executor = &threads}));
  }
}

}  // namespace
}  // namespace blockjit::test
