// Layers in every format: whole, fused and sliced.

#include "runtime/reference/elements.hpp"
#include "tests/support/cast_case.hpp"
#include "tests/support/helpers.hpp"
#include "tests/support/linear_case.hpp"

namespace blockjit::test {
namespace {

constexpr std::int64_t kTokens = 10;
const Format kSwizzled = nvfp4.with_layout(ScaleLayout::swizzled);

Linear layer_of(const std::vector<LinearWeights>& parts, LinearOptions options,
                const Place& place = places().back()) {
  options.m = kTokens;  // A GPU's other variants are slow to compile.
  options.device = place.device;
  return Linear::fused(*place.runtime, parts, options);
}

GuardedMatrix tokens(std::int64_t k, DType type = bf16) { return bell_rows(type, kTokens, k, 0); }

Format weights_format(const Linear& layer) { return layer.specs().back().gemm().b; }

TEST(Linear, Nvfp4EqualsQuantizeFollowedByTheGemm) {
  for (const Place& place : places()) {
    for (const DType type : {f16, bf16}) {
      const GuardedMatrix in = tokens(128, type);
      TestLayer layer(nvfp4, 128, 128);
      layer.weights.bias = {};
      const GuardedMatrix out = output_of(
          layer_of({layer.weights}, {.in = type, .quantize_input = true}, place), in, type);

      const float g_x = 1 / layer.input_decode_scale;
      const float g_w = 1 / layer.decode_scale;
      const float alpha = 1 / (g_x * g_w);
      const TestOperand quantized(kSwizzled, kTokens, 128, Spacing::dense, Flush::end);
      const GuardedMatrix by_hand(type, kTokens, 128);
      invoke(place.compile(QuantizeSpec{.k = 128, .in = type, .out = kSwizzled}),
             {.in = in.view(), .out = quantized.operand(), .encode_scale = {&g_x, f32, {}}});
      const GemmKernel gemm = place.compile(
          GemmSpec{.m = kTokens, .n = 128, .k = 128, .a = kSwizzled, .b = nvfp4, .out = type});
      invoke(gemm, {.a = quantized.operand(),
                    .b = layer.operand.operand(),
                    .out = by_hand.view(),
                    .alpha = {&alpha, f32, {}}});

      const std::vector<double> expected = expected_output(layer.weights, in, nvfp4);
      EXPECT_TRUE(is_near(out, values_of(by_hand)));
      EXPECT_TRUE(is_near(out, expected));
      EXPECT_TRUE(is_near(by_hand, expected));
    }
  }
}

TEST(Linear, EachFormatLeavesItsInputAloneOrQuantizesItAsItsCheckpointsIntend) {
  constexpr std::array kTypes{bf16, f16, f32};
  std::size_t turn = 0;
  for (const auto& [format, input] :
       {std::pair{fp8_block(128, 128), fp8_block(1, 128)},
        {fp8_block(128, 128).with_scale_type(bf16).with_layout(ScaleLayout::colmajor),
         fp8_block(1, 128)},
        {fp8_row, fp8_row},
        {fp8_tensor, fp8_row},
        {mxfp8, mxfp8},
        {mxfp4.with_layout(ScaleLayout::swizzled), mxfp4},
        {nvfp4, nvfp4}}) {
    const TestLayer layer(format, 136, 288);
    for (const bool quantize : {false, true}) {
      const DType type = kTypes[turn++ % 3];
      const GuardedMatrix in = tokens(288, type);
      const std::vector<double> expected =
          expected_output(layer.weights, in, quantize ? std::optional(input) : std::nullopt);
      for (const bool pack : {false, true}) {
        const Linear linear = layer_of(
            {layer.weights}, {.in = type, .out = f32, .quantize_input = quantize, .pack = pack});
        EXPECT_TRUE(is_near(output_of(linear, in), expected)) << to_string(linear.specs().back());
      }
    }
  }
}

TEST(Linear, ReciprocalGlobalScalesGiveTheSameLayer) {
  TestLayer layer(nvfp4, 128, 128);
  layer.input_decode_scale = 0x1p-9F;
  const float weight_global_scale = 1 / layer.decode_scale;
  const float input_global_scale = 512;
  LinearWeights reciprocal = layer.weights;
  reciprocal.decode_scale = reciprocal.input_decode_scale = {};
  reciprocal.encode_scale = {&weight_global_scale, f32, {1}};
  reciprocal.input_encode_scale = {&input_global_scale, f32, {1}};
  const GuardedMatrix in = tokens(128);
  EXPECT_TRUE(is_near(output_of(layer_of({reciprocal}, {.out = f32}), in),
                      expected_output(layer.weights, in)));
  EXPECT_TRUE(is_near(output_of(layer_of({reciprocal}, {.out = f32, .quantize_input = true}), in),
                      expected_output(layer.weights, in, nvfp4)));
}

void expect_fused_equals_separate(const std::vector<LinearWeights>& parts) {
  const GuardedMatrix in = tokens(parts[0].codes.shape()[1]);
  for (const bool quantize : {false, true}) {
    for (const bool pack : {false, true}) {
      const LinearOptions options{.out = f32, .quantize_input = quantize, .pack = pack};
      const Linear fused = layer_of(parts, options);
      std::vector<double> side_by_side(kTokens * fused.n());
      std::int64_t first = 0;
      for (const LinearWeights& part : parts) {
        const GuardedMatrix alone = output_of(layer_of({part}, options), in);
        for (std::int64_t row = 0; row < kTokens; ++row) {
          for (std::int64_t col = 0; col < alone.cols(); ++col)
            side_by_side[row * fused.n() + first + col] = alone.value(row, col);
        }
        first += alone.cols();
      }
      EXPECT_TRUE(is_near(output_of(fused, in), side_by_side)) << quantize << ", " << pack;
    }
  }
}

TEST(Linear, Fp8QuantizesItsInputByAStoredScale) {
  const GuardedMatrix in = tokens(128);
  const float scale = 0x1p-8F;  // Inputs saturate at 1.75.
  GuardedMatrix rounded(f32, kTokens, 128);
  for (std::int64_t row = 0; row < kTokens; ++row) {
    for (std::int64_t col = 0; col < 128; ++col) {
      const double clipped = std::clamp(in.value(row, col) / scale, -448.0, 448.0);
      rounded.set(row, col, reference::decode(e4m3, reference::encode(e4m3, clipped)) * scale);
    }
  }
  TestLayer layer(fp8_tensor, 40, 128);
  const LinearWeights dynamic = layer.weights;
  layer.weights.input_decode_scale = {&scale, f32, {}};
  EXPECT_TRUE(
      is_near(output_of(layer_of({layer.weights}, {.out = f32, .quantize_input = true}), in),
              expected_output(dynamic, rounded)));
  EXPECT_TRUE(is_near(output_of(layer_of({layer.weights}, {.out = f32}), in),
                      expected_output(dynamic, in)));
  expect_fused_equals_separate({layer.weights, dynamic});
}

TEST(Linear, AFusedGateAndUpKeepTheirOwnGlobalScales) {
  const TestLayer gate(nvfp4, 128, 128, 1);
  TestLayer up(nvfp4, 128, 128, 2);
  up.decode_scale *= 1.25F;
  expect_fused_equals_separate({gate.weights, up.weights});
  const Linear packed = layer_of({gate.weights, up.weights}, {.out = f32, .pack = true});
  EXPECT_EQ(packed.specs().back().gemm().n, 256);

  up.input_decode_scale *= 1.25F;
  expect_fused_equals_separate({gate.weights, up.weights});
}

TEST(Linear, FusedPartsMayEndInsideABlockAndDifferInFormatAndBias) {
  const TestLayer q(fp8_block(128, 128), 200, 256, 1);
  const TestLayer k(fp8_block(128, 128), 40, 256, 2);
  TestLayer v(mxfp4, 40, 256, 3);
  v.weights.bias = {};
  expect_fused_equals_separate({q.weights, k.weights, v.weights});
}

TEST(Linear, EightRanksShare768AlongEitherAxis) {
  const TestLayer layer(fp8_block(128, 128), 768, 768);
  const GuardedMatrix in = tokens(768);
  std::vector<double> sum(kTokens * 768);
  for (std::int64_t rank = 0; rank < 8; ++rank) {
    const Slice share{.begin = 96 * rank, .end = 96 * (rank + 1)};
    LinearWeights part = layer.weights;
    part.n = share;
    EXPECT_TRUE(is_near(output_of(layer_of({part}, {.out = f32}), in), expected_output(part, in)));

    part.n = {};
    part.k = share;
    GuardedMatrix own(bf16, kTokens, 96);
    own.fill([&](std::int64_t row, std::int64_t col) { return in.bits(row, share.begin + col); });
    const Linear linear = layer_of({part}, {.out = f32});
    EXPECT_GE(weights_format(linear).block_cols(), 32);
    std::ranges::transform(sum, values_of(output_of(linear, own)), sum.begin(), std::plus());
  }
  GuardedMatrix total(f32, kTokens, 768);
  for (std::int64_t i = 0; i < std::ssize(sum); ++i) total.set(i / 768, i % 768, sum[i]);
  EXPECT_TRUE(is_near(total, expected_output(layer.weights, in)));
}

TEST(Linear, SlicesOfEveryScaleLayoutAreRight) {
  for (const Format& format :
       {kSwizzled, nvfp4, mxfp4.with_layout(ScaleLayout::swizzled8x4), fp8_row, fp8_tensor,
        fp8_block(128, 128).with_layout(ScaleLayout::colmajor)}) {
    TestLayer layer(format, 300, 320);
    for (const auto& [n, k] :
         {std::pair{Slice{128, 300}, Slice{0, 320}}, {Slice{100, 131}, Slice{96, 288}}}) {
      layer.weights.n = n;
      layer.weights.k = k;
      const GuardedMatrix in = tokens(k.end - k.begin);
      EXPECT_TRUE(is_near(output_of(layer_of({layer.weights}, {.out = f32}), in),
                          expected_output(layer.weights, in)))
          << to_string(format) << " from row " << n.begin;
    }
  }
}

TEST(Linear, APackedLayerNeedsNeitherItsTensorsNorItsRuntime) {
  const GuardedMatrix in = tokens(128);
  std::vector<double> expected;
  Linear linear;
  {
    Runtime runtime(isolated_options());
    const TestLayer layer(kSwizzled, 128, 128);
    expected = expected_output(layer.weights, in, nvfp4);
    linear = layer_of({layer.weights}, {.out = f32, .quantize_input = true, .pack = true},
                      {&runtime, places().back().device});
  }
  EXPECT_TRUE(is_near(output_of(linear, in), expected));
}

}  // namespace
}  // namespace blockjit::test
