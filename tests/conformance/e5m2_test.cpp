// E5M2, which every back end serves from its row in the traits table alone. It is the only code
// with infinities.

#include <cmath>

#include "runtime/reference/elements.hpp"
#include "tests/support/cast_case.hpp"
#include "tests/support/helpers.hpp"

namespace blockjit::test {
namespace {

constexpr Format kByRow{e5m2, 1, Format::kWhole, f32};

/// By its definition: a code is the high byte of an f16.
double value_of(std::uint32_t code) { return reference::decode(f16, code << 8); }

bool are_same(double first, double second) {
  return first == second || (std::isnan(first) && std::isnan(second));
}

// A row has one code, so that the finite ones take the quick loop and the others the careful one.
TEST(E5m2, EveryCodeDequantizesToItsValueTimesItsScale) {
  TestOperand in(kByRow, 256, 32, Spacing::dense, Flush::end);
  in.values.fill([](std::int64_t row, std::int64_t /*col*/) { return row; });
  for (int row = 0; row < 256; ++row) in.scales.set(row, 0, 0.5);
  const GuardedMatrix out(f32, 256, 32);
  for (const Place& place : places()) {
    invoke(place.compile(DequantizeSpec{.k = 32, .in = kByRow, .out = f32}),
           {.in = in.operand(), .out = out.view()});
    for (int code = 0; code < 256; ++code)
      EXPECT_PRED2(are_same, out.value(code, code % 32), value_of(code) / 2);
  }
  // An infinity times zero is a NaN, and must be written as ours.
  for (int row = 0; row < 256; row += 4) in.scales.set(row, 0, 0);
  EXPECT_TRUE(dequantizes_right({.k = 32, .in = kByRow, .out = bf16}, in));
}

TEST(E5m2, EveryF16ValueQuantizesRightUnderEachRule) {
  GuardedMatrix in(f16, 2115, 32);
  in.fill([](std::int64_t row, std::int64_t col) {
    return col == 31 ? reference::encode(f16, row % 2 == 0 ? 57344 : 3) : (row * 31 + col) % 65536;
  });
  for (const char* out : {"e5m2:row", "e5m2:128x16:bf16", "e5m2:1x32:e8m0 rounding=floor"}) {
    EXPECT_TRUE(quantizes_right(
        Spec::parse(std::string("quantize k=32 in=f16 out=") + out).quantize(), in));
  }
}

TEST(E5m2, EveryCodeIsExactInAGemmAsEitherOperand) {
  for (const bool is_weights : {true, false}) {
    const std::int64_t m = is_weights ? 1 : 256;
    GemmCase call({.m = m,
                   .n = is_weights ? 256 : 1,
                   .k = 64,
                   .a = is_weights ? fp8_row : kByRow,
                   .b = is_weights ? kByRow : fp8_row},
                  m);
    TestOperand& codes = is_weights ? call.b : call.a;
    TestOperand& ones = is_weights ? call.a : call.b;
    codes.values.fill([](std::int64_t row, std::int64_t col) { return col == row % 64 ? row : 0; });
    ones.values.fill(
        [](std::int64_t /*row*/, std::int64_t /*col*/) { return reference::encode(e4m3, 1); });
    for (int row = 0; row < 256; ++row) codes.scales.set(row, 0, 2);
    ones.scales.set(0, 0, 3);
    for (const GemmKernel& kernel : every_variant(call.spec)) {
      for (const Weights weights : kBothWeights) {
        if (weights == Weights::packed && !can_pack(kernel)) continue;
        call.run(kernel, weights);
        for (int code = 0; code < 256; ++code) {
          ASSERT_PRED2(are_same, is_weights ? call.out.value(0, code) : call.out.value(code, 0),
                       6 * value_of(code))
              << kernel.variant(m) << " on " << kernel.target().name();
        }
      }
    }
  }
}

TEST(E5m2, ARaggedGemmMatchesTheReference) {
  GemmCase call(parse_gemm("gemm m=7 n=133 k=200 a=e5m2:1x128 b=e5m2:128x128 out=f32 bias=f32"), 7);
  for (const Place& place : places()) {
    call.run(place.compile(call.spec), Weights::in_place);
    EXPECT_TRUE(call.is_right());
  }
}

}  // namespace
}  // namespace blockjit::test
