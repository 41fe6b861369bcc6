// Quantizing to int8, and layers that do so to their input.

#include <cmath>

#include "tests/support/cast_case.hpp"
#include "tests/support/helpers.hpp"
#include "tests/support/linear_case.hpp"
#include "tests/support/stack_case.hpp"

namespace blockjit::test {
namespace {

using Int8 = OnCpus;

TEST_F(Int8, TheScaleIsTheLargestValueOver127AndTiesGoToTheEvenCode) {
  const std::vector<std::pair<double, int>> expected{{127, 127}, {-127, -127}, {0.5, 0},
                                                     {1.5, 2},   {2.5, 2},     {-2.5, -2},
                                                     {-3.5, -4}, {126.5, 126}, {-0.25, 0}};
  GuardedMatrix in(f32, 1, 32);
  for (int col = 0; col < 32; ++col) in.set(0, col, expected[col % expected.size()].first / 4);
  for (const Place& place : places()) {
    std::array<std::int8_t, 32> codes{};
    float scale = 0;
    invoke(place.compile(QuantizeSpec{.k = 32, .in = f32, .out = int8_block}),
           {.in = in.view(), .out = {{codes.data(), int8, {1, 32}}, {&scale, f32, {1, 1}}}});
    EXPECT_EQ(scale, 0.25F);
    for (int col = 0; col < 32; ++col)
      EXPECT_EQ(codes.at(col), expected[col % expected.size()].second) << col;
  }
}

TEST_F(Int8, ZerosTinyValuesAndSpecialValuesFollowTheReference) {
  GuardedMatrix in = bell_rows(f32, 40, 100, 145);
  for (int col = 0; col < 100; ++col) in.set(0, col, 0);
  in.set(1, 40, NAN);
  in.set(2, 99, -INFINITY);
  for (const char* out : {"int8:1x32", "int8:row:bf16", "int8:8x32:e8m0"})
    EXPECT_TRUE(quantizes_right({.k = 100, .in = f32, .out = Format::parse(out)}, in));
}

TEST_F(Int8, EveryCodeDequantizesToItsValueTimesItsScale) {
  TestOperand in(int8_block, 8, 32, Spacing::dense, Flush::end);
  in.values.fill([](std::int64_t row, std::int64_t col) { return row * 32 + col; });
  for (int row = 0; row < 8; ++row) in.scales.set(row, 0, 0.5);
  const GuardedMatrix out(f32, 8, 32);
  for (const Place& place : places()) {
    invoke(place.compile(DequantizeSpec{.k = 32, .in = int8_block, .out = f32}),
           {.in = in.operand(), .out = out.view()});
    for (int code = 0; code < 256; ++code)
      EXPECT_EQ(out.value(code / 32, code % 32), (code < 128 ? code : code - 256) * 0.5);
  }
}

TEST_F(Int8, ALayerRoundsItsInputOnlyForFp4AndNeedsNoInputScale) {
  const GuardedMatrix in = bell_rows(bf16, 3, 96, 0);
  for (const auto& [format, input] : {std::pair{nvfp4, std::optional(int8_block)},
                                      {mxfp4, int8_block},
                                      {fp8_block(128, 128), std::nullopt}}) {
    TestLayer layer(format, 24, 96);
    layer.weights.input_decode_scale = {};
    const Linear linear(*places().back().runtime, layer.weights,
                        {.out = f32, .pack = true, .m = 3, .int8_input = true});
    EXPECT_EQ(linear.specs().back().gemm().a, input.value_or(bf16));
    EXPECT_TRUE(is_near(output_of(linear, in), expected_output(layer.weights, in, input)));
  }
  EXPECT_TRUE(fails_with(ErrorCode::invalid_argument, "are both set", [] {
    return Linear(shared_runtime(), TestLayer(mxfp4, 8, 32).weights,
                  {.quantize_input = true, .int8_input = true});
  }));
}

}  // namespace
}  // namespace blockjit::test
