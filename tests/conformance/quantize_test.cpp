#include <algorithm>
#include <cmath>
#include <numeric>

#include "runtime/reference/elements.hpp"
#include "tests/support/cast_case.hpp"
#include "tests/support/helpers.hpp"

namespace blockjit::test {
namespace {

using testing::Each;
using testing::ElementsAre;

/// `out` is a format, and may be followed by other keys.
QuantizeSpec spec_of(std::int64_t k, DType in, const std::string& out) {
  return Spec::parse("quantize k=" + std::to_string(k) + " in=" + to_string(in) + " out=" + out)
      .quantize();
}

/// Each way to choose a scale, with blocks of 32 at most.
const std::vector<std::string> kRules{
    "e4m3:1x32", "e4m3:1x32:f16",        "e4m3:1x32:bf16", "mxfp8", "mxfp8 rounding=floor",
    "mxfp4",     "mxfp4 rounding=floor", "nvfp4"};

/// One row of 32 f32 values that starts with `values`, quantized on every target alike.
struct Row {
  std::uint32_t scale = 0;
  std::vector<std::uint32_t> codes;
  float computed_scale = 0;

  Row(const std::string& format, const std::vector<double>& values,
      std::optional<float> global = 1) {
    const QuantizeSpec spec = spec_of(32, f32, format);
    GuardedMatrix in(f32, 1, 32);
    for (int col = 0; col < 32; ++col) in.set(0, col, col < std::ssize(values) ? values[col] : 0);
    EXPECT_TRUE(quantizes_right(spec, in, {.global_scale = global}));

    const TestOperand out(spec.out, 1, 32, Spacing::dense, Flush::end);
    QuantizeArgs args{.in = in.view(), .out = out.operand()};
    if (has_global_scale(spec.out) && global) args.encode_scale = TensorView(&*global, f32, {});
    if (!global) args.computed_encode_scale = TensorView(&computed_scale, f32, {});
    invoke(places().back().compile(spec), args);
    scale = out.scales.bits(0, 0);
    for (int col = 0; col < std::ssize(values); ++col) codes.push_back(out.values.bits(0, col));
  }
};

TEST(Quantize, EveryF16AndBf16ValueIsRightAsABlocksPeak) {
  for (const DType type : {f16, bf16}) {
    GuardedMatrix in(type, 65536, 32);
    in.fill([](std::int64_t row, std::int64_t col) {
      const std::int64_t lower = (col - row % 32) * (col - row % 32) * (1 + row % 7);
      return (row & 0x8000) | std::max<std::int64_t>((row & 0x7FFF) - lower, 0);
    });
    for (const std::string& rule : kRules) {
      EXPECT_TRUE(quantizes_right(spec_of(32, type, rule), in, {.global_scale = 3.3F}));
    }
  }
}

TEST(Quantize, EveryF16AndBf16ValueIsRightAsAnElement) {
  for (const DType type : {f16, bf16}) {
    for (const double peak : {6.0, 448.0, 1001.0, 6e4, 3e38}) {
      GuardedMatrix in(type, 4370, 16);
      in.fill([&](std::int64_t row, std::int64_t col) {
        return col == 15 ? reference::encode(type, peak) : row * 15 + col;
      });
      for (const char* out : {"e4m3:row", "e4m3:row:f16", "e4m3:row:e8m0", "nvfp4"}) {
        EXPECT_TRUE(quantizes_right(spec_of(16, type, out), in, {.global_scale = 1}));
      }
    }
  }
}

// A quick run in the simulator takes one input type for each shape.
TEST(Quantize, Fp4ShapesAreRightInEveryLayout) {
  for (const auto& [m, k] :
       {std::pair{128, 64}, {256, 128}, {120, 64}, {200, 256}, {1, 2880}, {131, 2880}}) {
    for (const DType type : {f16, bf16}) {
      if (is_simulated() && !full_run() && (type == f16) != (m % 128 == 0 || m == 1)) continue;
      const GuardedMatrix in = bell_rows(type, m, k);
      for (const std::string format : {"nvfp4", "mxfp4"}) {
        for (const char* layout : {"", ":swizzled", ":swizzled8x4", ":colmajor"}) {
          EXPECT_TRUE(quantizes_right(spec_of(k, type, format + layout), in));
        }
      }
    }
  }
}

TEST(Quantize, Fp8BlocksMayBeTinyRaggedOrWhole) {
  EXPECT_TRUE(quantizes_right(spec_of(4, bf16, "e4m3:2x2"), bell_rows(bf16, 4, 4)));
  const GuardedMatrix in = bell_rows(bf16, 150, 4500);
  ThreadExecutor threads(3);
  for (const char* out : {"e4m3:128x128", "e4m3:1x128:swizzled", "e4m3:7x100:e8m0", "e4m3:row",
                          "e4m3:tensor", "e4m3:tensor:swizzled8x4", "e4m3:1000x1", "mxfp8"}) {
    EXPECT_TRUE(quantizes_right(spec_of(4500, bf16, out), in, {.executor = &threads}));
  }
}

TEST(Quantize, AnOutputThatBypassesTheCacheIsRightAtAnyAlignment) {
  if (is_simulated()) GTEST_SKIP() << "it is too large for a simulator";
  GuardedMatrix in(bf16, 4100, 4096);
  in.fill([](std::int64_t row, std::int64_t col) { return (row * 37 + col * 11) % 0x7000; });
  ThreadExecutor threads(3);
  for (const Spacing spacing : {Spacing::dense, Spacing::padded_rows}) {
    EXPECT_TRUE(quantizes_right(spec_of(4096, bf16, "e4m3:128x128"), in,
                                {.out = spacing, .executor = &threads}));
  }
}

// The CPU measures 16 short blocks at a time, and the last 16 of a row may overlap the others.
TEST(Quantize, ShortBlocksAreRightWhateverTheirNumber) {
  for (const auto& [format, k] : {std::pair{"nvfp4", 256}, {"nvfp4", 304}, {"mxfp4", 1056}})
    EXPECT_TRUE(quantizes_right(spec_of(k, bf16, format), bell_rows(bf16, 3, k)));
}

TEST(Quantize, TiesGoToTheEvenCodeAndZeroKeepsItsSign) {
  const Row fp4("mxfp4", {6, 0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5, -0.25, -0.0, -5.0001});
  EXPECT_EQ(fp4.scale, 127);
  EXPECT_THAT(fp4.codes, ElementsAre(7, 0, 2, 2, 4, 4, 6, 6, 8, 8, 15));
  const Row fp8("e4m3:row", {448, 17, 19, 0x1p-10, 0x3p-10, 0xFp-10, -0.0, -432});
  EXPECT_THAT(fp8.codes, ElementsAre(0x7E, 0x58, 0x5A, 0, 2, 8, 0x80, 0xFE));
}

// Multiplying by the scale's reciprocal would move some of these across the tie.
TEST(Quantize, QuotientsNextToATieRoundAsADivisionDoes) {
  const std::int64_t rows = is_simulated() ? 200 : 20000;
  GuardedMatrix in(f32, rows, 384);
  std::mt19937_64 random(1);
  for (std::int64_t row = 0; row < rows; ++row) {
    const float peak =
        std::ldexp(std::uniform_real_distribution<float>(1, 2)(random), row % 200 - 100);
    for (int col = 0; col < 384; ++col) {
      const std::uint32_t code = col / 3;
      const double tie = (reference::decode(e4m3, code) + reference::decode(e4m3, code + 1)) / 2;
      in.set_bits(row, col,
                  code < 0x7E ? reference::encode(f32, tie * (peak / 448)) + col % 3 - 1
                              : reference::encode(f32, peak));
    }
  }
  EXPECT_TRUE(quantizes_right(spec_of(384, f32, "e4m3:row"), in));
}

TEST(Quantize, AnEncodeScaleOutOfRangeIsAnErrorOrOnAGpuGivesNanScales) {
  const QuantizeKernel kernel = places().back().compile(spec_of(32, f32, "nvfp4"));
  const GuardedMatrix in = bell_rows(f32, 1, 32);
  for (const float scale : {0.0F, -1.0F, 0x1p-119F, 0x1p119F, INFINITY, NAN}) {
    const TestOperand out(nvfp4, 1, 32, Spacing::dense, Flush::end);
    const auto quantize = [&] {
      invoke(kernel, {.in = in.view(), .out = out.operand(), .encode_scale = {&scale, f32, {}}});
    };
    if (!kernel.device().is_cuda()) {
      EXPECT_TRUE(fails_with(ErrorCode::invalid_argument, "from 2^-118 to 2^118", quantize));
      continue;
    }
    quantize();
    for (const int block : {0, 1}) EXPECT_TRUE(std::isnan(out.scales.value(0, block))) << scale;
  }
}

TEST(Quantize, AStaticScaleReplacesThatOfEachFiniteBlock) {
  GuardedMatrix in = bell_rows(bf16, 3, 136);
  for (const char* out : {"e4m3:1x128", "e4m3:tensor"}) {
    EXPECT_TRUE(quantizes_right(spec_of(136, bf16, out), in, {.static_scale = 0.003F}));
  }
  in.set(0, 0, 0.25);
  in.set(0, 1, -3e38);  // Its quotient overflows.
  in.set(1, 7, NAN);
  const QuantizeSpec by_row = spec_of(136, bf16, "e4m3:row");
  const float scale = 0.25F;
  EXPECT_TRUE(quantizes_right(by_row, in, {.static_scale = scale}));

  const TestOperand out(by_row.out, 3, 136, Spacing::dense, Flush::end);
  invoke(places().back().compile(by_row),
         {.in = in.view(), .out = out.operand(), .static_scale = {&scale, f32, {}}});
  EXPECT_EQ(out.values.value(0, 0), 1);
  EXPECT_EQ(out.values.value(0, 1), -448);
  EXPECT_EQ(out.scales.value(0, 0), scale);
  EXPECT_TRUE(std::isnan(out.scales.value(1, 0)));
  EXPECT_EQ(out.scales.value(2, 0), scale);
}

TEST(Quantize, AZeroBlockHasItsStatedScale) {
  EXPECT_EQ(Row("e4m3:row", {0}).scale, 0x3F800000);
  EXPECT_EQ(Row("e4m3:row:f16", {0}).scale, 0x3C00);
  for (const char* format : {"nvfp4", "mxfp4", "mxfp8", "mxfp8 rounding=floor"}) {
    const Row row(format, {0, 0});
    EXPECT_EQ(row.scale, 0) << format;
    EXPECT_THAT(row.codes, Each(0)) << format;
  }
}

TEST(Quantize, ScalesStopAtTheEndsOfTheirType) {
  EXPECT_EQ(Row("e4m3:row", {0x1p-149}).scale, 1);
  EXPECT_EQ(Row("e4m3:row:f16", {1e-20}).scale, 1);
  const Row huge("e4m3:row:f16", {3e38, -1e9});
  EXPECT_EQ(huge.scale, 0x7BFF);
  EXPECT_THAT(huge.codes, ElementsAre(0x7E, 0xFE));

  const Row least("mxfp4", {0x6p-127, 0x1p-127});
  EXPECT_EQ(least.scale, 0);
  EXPECT_THAT(least.codes, ElementsAre(7, 2));
  EXPECT_EQ(Row("mxfp4", {3.4e38}).scale, 253);

  const Row lost("nvfp4", {1e-4, -1e-4});
  EXPECT_EQ(lost.scale, 0);
  EXPECT_THAT(lost.codes, ElementsAre(0, 8));
  const Row clipped("nvfp4", {3e38, -1}, 0x1p118F);
  EXPECT_EQ(clipped.scale, 0x7E);
  EXPECT_THAT(clipped.codes, ElementsAre(7, 15));
}

TEST(Quantize, FloorSaturatesWhereCeilTakesTheNextScale) {
  const Row ceil("mxfp4", {7});
  const Row floor("mxfp4 rounding=floor", {7});
  EXPECT_THAT((std::array{ceil.scale, ceil.codes[0]}), ElementsAre(128, 6));
  EXPECT_THAT((std::array{floor.scale, floor.codes[0]}), ElementsAre(127, 7));
}

TEST(Quantize, ANanOrAnInfinityGivesANanScaleAndZeroCodes) {
  for (const std::string& rule : kRules) {
    for (const double fault : {double{NAN}, -double{INFINITY}}) {
      const Row row(rule, {1, fault, -2});
      EXPECT_TRUE(
          std::isnan(reference::decode(spec_of(32, f32, rule).out.scale_type(), row.scale)));
      EXPECT_THAT(row.codes, Each(0)) << rule;
    }
  }
  GuardedMatrix in = bell_rows(bf16, 140, 320);
  in.set(139, 319, NAN);
  in.set(3, 130, INFINITY);
  for (const char* out : {"e4m3:128x128", "e4m3:tensor", "e4m3:3x5", "nvfp4:swizzled"}) {
    EXPECT_TRUE(quantizes_right(spec_of(320, bf16, out), in));
  }
}

TEST(Quantize, TheComputedScaleTakesFiniteElementsAlone) {
  EXPECT_EQ(Row("nvfp4", {2, -INFINITY, -21, NAN}, std::nullopt).computed_scale, 128);
  EXPECT_EQ(Row("nvfp4", {0, NAN}, std::nullopt).computed_scale, 1);
  EXPECT_EQ(Row("nvfp4", {1e-40}, std::nullopt).computed_scale, 0x1p118F);
}

TEST(Quantize, PaddingComesOutZeroFromADirtyBuffer) {
  const QuantizeSpec spec = spec_of(2880, bf16, "mxfp4:swizzled");
  const GuardedMatrix in = bell_rows(bf16, 200, 2880);
  const TestOperand out(spec.out, 200, 2880, Spacing::dense, Flush::end);
  invoke(places().back().compile(spec), {.in = in.view(), .out = out.operand()});
  ASSERT_EQ(out.scales.cols(), 256 * 92);
  std::int64_t zeros = 0;
  for (std::int64_t i = 0; i < out.scales.cols(); ++i) zeros += out.scales.bits(0, i) == 0 ? 1 : 0;
  EXPECT_EQ(zeros, 256 * 92 - 200 * 90);
}

}  // namespace
}  // namespace blockjit::test
