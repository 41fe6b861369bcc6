// Exact results and special values, on every variant.

#include <cmath>

#include "runtime/ops/gemm/reference.hpp"
#include "runtime/reference/elements.hpp"
#include "tests/support/helpers.hpp"
#include "tests/support/stack_case.hpp"

namespace blockjit::test {
namespace {

/// An emulator is slow, so there a quick run takes two: the planner's for a large M, and each of
/// the others in turn.
std::vector<GemmKernel> variants_to_try(const GemmSpec& spec) {
  if (!is_emulated() || full_run()) return every_variant(spec);
  static std::size_t turn = 0;
  const Place& place = places().back();
  GemmSpec large = spec;
  large.m = 512;
  const std::vector<std::string> names = place.variants(spec);
  std::vector<GemmKernel> kernels;
  for (const std::string& name :
       {place.compile(large).variant(512), names[turn++ % names.size()]}) {
    GemmSpec pinned = spec;
    pinned.variant = name;
    kernels.push_back(place.compile(pinned));
  }
  return kernels;
}

template <typename Check>
void on_every_path(GemmCase& call, const Check& check) {
  for (const GemmKernel& kernel : variants_to_try(call.spec)) {
    for (const Weights weights : kBothWeights) {
      SCOPED_TRACE(to_string(kernel.spec()) + " on " + std::string(kernel.target().name()) +
                   (weights == Weights::packed ? " packed" : " in place"));
      if (weights == Weights::packed && !can_pack(kernel)) continue;
      call.run(kernel, weights);
      check();
      if (testing::Test::HasFailure()) return;
    }
  }
}

/// Each output must be the float64 result, rounded to f32 and then to its own type.
void expect_exact(GemmCase& call) {
  const auto expected = reference::gemm(call.spec, call.args(), reference::sample(call.m, call.m),
                                        reference::sample(call.spec.n, call.spec.n));
  on_every_path(call, [&] {
    for (std::int64_t i = 0; i < std::ssize(expected); ++i) {
      const double wanted = reference::decode(
          call.spec.out,
          reference::encode(call.spec.out,
                            reference::decode(f32, reference::encode(f32, expected[i]))));
      const double got = call.out.value(i / call.spec.n, i % call.spec.n);
      ASSERT_TRUE(got == wanted || (std::isnan(got) && std::isnan(wanted)))
          << "row " << i / call.spec.n << ", column " << i % call.spec.n << ": " << got << ", not "
          << wanted;
    }
  });
}

void make_one_hot(GuardedMatrix& matrix, double value = 1) {
  const std::uint32_t hot = reference::encode(matrix.view().dtype(), value);
  matrix.fill(
      [&](std::int64_t row, std::int64_t col) { return row % matrix.cols() == col ? hot : 0; });
}

void set_every_scale(TestOperand& operand, double value) {
  const std::uint32_t bits = reference::encode(operand.scales.view().dtype(), value);
  operand.scales.fill([&](std::int64_t /*row*/, std::int64_t /*col*/) { return bits; });
}

/// Row r holds code r, in a column that moves along with it.
void place_every_code(GuardedMatrix& matrix) {
  matrix.fill([&](std::int64_t row, std::int64_t col) {
    return static_cast<std::uint32_t>(row * 5 % matrix.cols() == col ? row % 256 : 0);
  });
}

TEST(GemmNumerics, OneHotActivationsReturnEveryCodeTimesItsScale) {
  for (const char* rest : {"a=f32 b=e4m3:128x128 out=f32", "a=bf16 b=e4m3:1x32:bf16 out=bf16",
                           "a=f16 b=e4m3:row:f16 out=f16", "a=bf16 b=mxfp8:swizzled out=f32"}) {
    for (const char* k : {"k=160 ", "k=45 "}) {
      const GemmSpec spec = parse_gemm(std::string("gemm n=256 ") + k + rest);
      GemmCase call(spec, spec.k);
      make_one_hot(call.a.values);
      place_every_code(call.b.values);
      expect_exact(call);
    }
  }
}

TEST(GemmNumerics, EveryFiniteCodeIsExactAtEveryPosition) {
  for (const DType a : {f32, bf16}) {
    GemmCase call({.n = 254, .k = 64, .a = a, .b = fp8_tensor, .out = f32}, 64);
    make_one_hot(call.a.values);
    call.b.values.fill([](std::int64_t row, std::int64_t col) {
      const auto code = static_cast<std::uint32_t>((row + col) % 254);
      return code < 0x7F ? code : code + 1;
    });
    expect_exact(call);
  }
}

TEST(GemmNumerics, OneHotActivationsReturnFp4AndOddBlocksExactly) {
  for (const char* rest : {"n=40 k=112 b=nvfp4:swizzled", "n=40 k=96 b=mxfp4", "n=4 k=4 b=e4m3:2x2",
                           "n=40 k=300 b=e4m3:3x7:bf16", "n=40 k=300 b=e4m3:5x48:colmajor"}) {
    const GemmSpec spec = parse_gemm(std::string("gemm a=bf16 out=f32 ") + rest);
    GemmCase call(spec, spec.k);
    make_one_hot(call.a.values);
    expect_exact(call);
  }
}

// A row has one scale byte, and each code at each of the 8 positions of a lane. The activations'
// size keeps the results normal.
TEST(GemmNumerics, EveryFp4CodeIsExactUnderEveryScaleByte) {
  for (const auto& [format, first_byte] : {std::pair{nvfp4, 0}, {mxfp4, 0}, {mxfp4, 128}}) {
    for (const Format& a : {Format(bf16), Format(f32), fp8_block(1, 128), format}) {
      GemmCase call({.n = 128, .k = 160, .a = a, .b = format, .out = f32}, 160);
      const double size = first_byte == 0 ? 16 : 0.0625;
      make_one_hot(call.a.values, a.scaled() ? 1 : size);
      if (a.scaled()) set_every_scale(call.a, size);
      call.b.values.fill(
          [](std::int64_t /*row*/, std::int64_t col) { return (col + col / 16) % 16; });
      for (int row = 0; row < 128; ++row) {
        for (int block = 0; block < call.b.scales.cols(); ++block)
          call.b.set_scale_bits(row, block, first_byte + row);
      }
      expect_exact(call);
    }
  }
}

TEST(GemmNumerics, EveryPairOfFp4CodesIsExactInAFullBlock) {
  for (const char* formats : {"a=nvfp4 b=nvfp4", "a=mxfp4 b=mxfp4", "a=mxfp4 b=nvfp4"}) {
    GemmCase call(parse_gemm(std::string("gemm n=16 k=128 out=f32 ") + formats), 16);
    for (TestOperand* operand : {&call.a, &call.b}) {
      operand->values.fill([](std::int64_t row, std::int64_t /*col*/) { return row; });
      set_every_scale(*operand, 2);
    }
    expect_exact(call);
  }
}

using CpuNumerics = OnCpus;

// The weights get 12 added to them, and then 16 x 24 x 127 does not fit the 16-bit sums of AVX2.
TEST_F(CpuNumerics, EveryFp4CodeIsExactAgainstTheLargestInt8InAFullBlock) {
  constexpr std::array<std::uint32_t, 3> kExtremes{127, 256 - 127, 128};
  for (const char* formats : {"a=int8:1x32 b=nvfp4", "a=int8:1x32 b=mxfp4", "a=int8:row b=mxfp4"}) {
    GemmCase call(parse_gemm(std::string("gemm n=16 k=128 out=f32 ") + formats), 9);
    call.b.values.fill([](std::int64_t row, std::int64_t /*col*/) { return row; });
    call.a.values.fill([&](std::int64_t row, std::int64_t col) {
      return kExtremes.at((row + (row < 3 ? 0 : col / (row - 2))) % 3);
    });
    set_every_scale(call.a, 0.5);
    set_every_scale(call.b, 2);
    expect_exact(call);
    for (const GemmKernel& kernel : every_variant(call.spec)) {
      call.run(kernel, Weights::packed);
      EXPECT_EQ(call.out.value(0, 7), 128 * 127 * 6) << kernel.variant(9);
      EXPECT_EQ(call.out.value(1, 7), 128 * -127 * 6) << kernel.variant(9);
    }
  }
}

TEST_F(CpuNumerics, EveryInt8ActivationIsExact) {
  GemmCase call(parse_gemm("gemm n=64 k=64 a=int8:1x32 b=mxfp4 out=f32"), 256);
  place_every_code(call.a.values);
  make_one_hot(call.b.values);
  expect_exact(call);
}

TEST_F(CpuNumerics, UnquantizedWeightsKeepEveryBit) {
  for (const char* rest : {"k=64 a=bf16 b=bf16", "k=45 a=f32 b=bf16", "k=64 a=bf16 b=f16",
                           "k=45 a=f16 b=f16", "k=45 a=bf16 b=f32"}) {
    const GemmSpec spec = parse_gemm(std::string("gemm n=40 out=f32 ") + rest);
    GemmCase call(spec, spec.k);
    make_one_hot(call.a.values);
    expect_exact(call);
  }
}

// The CPU loads up to 16 scales of a column at once. Here some are loaded so, some a chunk at a
// time, and the last one by one.
TEST(GemmNumerics, EveryScaleOfALongRowMeetsItsOwnBlock) {
  for (const Format& format : {nvfp4, mxfp4, mxfp8}) {
    const std::int64_t blocks = 672 / format.block_cols();
    GemmCase call({.n = 24, .k = 672, .a = bf16, .b = format, .out = f32}, blocks);
    call.a.values.fill([&](std::int64_t row, std::int64_t col) {
      return col == row * format.block_cols() + 3 ? reference::encode(bf16, 1) : 0;
    });
    call.b.values.fill([&](std::int64_t /*row*/, std::int64_t /*col*/) {
      return reference::encode(format.element(), 1.5);
    });
    call.b.scales.fill([&](std::int64_t row, std::int64_t col) {
      return format == nvfp4 ? (row * blocks + col) % 127 : 20 + (row * blocks + col) % 211;
    });
    call.b.set_scale_bits(9, 5, format == nvfp4 ? 0x7F : 0xFF);
    expect_exact(call);
  }
}

TEST(GemmNumerics, F16AndF32ActivationsKeepEveryBit) {
  for (const char* formats : {"a=f32 b=mxfp8", "a=f16 b=mxfp8", "a=f32 b=mxfp4", "a=f16 b=nvfp4"}) {
    GemmCase call(parse_gemm(std::string("gemm n=64 k=64 out=f32 ") + formats), 40);
    make_one_hot(call.b.values);
    set_every_scale(call.b, 1);
    expect_exact(call);
  }
}

TEST(GemmNumerics, EveryActivationCodeIsExact) {
  GemmCase call(parse_gemm("gemm n=64 k=64 a=mxfp8 b=mxfp8 out=f32"), 256);
  place_every_code(call.a.values);
  make_one_hot(call.b.values);
  expect_exact(call);
}

TEST(GemmNumerics, EveryScaleByteWorksWhileTheProductOfScalesIsNormal) {
  // A step of 51 takes both ends, and 255.
  for (std::uint32_t turn = 0; turn < 512;
       turn += is_emulated() && !full_run() && turn != 255 ? 51 : 1) {
    const Format format = turn < 256 ? mxfp8 : mxfp4;
    const std::uint32_t byte = turn % 256;
    GemmCase call({.n = 9, .k = 64, .a = format, .b = format, .out = f32}, 1);
    make_one_hot(call.a.values);
    const std::uint32_t opposite = byte == 255 ? 127 : 254 - byte;
    for (const int block : {0, 1}) {
      call.a.set_scale_bits(0, block, block == 0 ? byte : opposite);
      for (int row = 0; row < 9; ++row)
        call.b.set_scale_bits(row, block, block == 0 ? opposite : byte);
    }
    expect_exact(call);
  }
}

TEST(GemmNumerics, OutputsRoundToNearestEvenAndOverflowToInfinity) {
  for (const char* out : {"out=bf16", "out=f16"}) {
    GemmCase call(parse_gemm(std::string("gemm n=9 k=1 a=f32 b=e4m3:tensor ") + out), 4096);
    call.b.values.fill([](std::int64_t /*row*/, std::int64_t /*col*/) { return 0x38U; });
    call.b.set_scale_bits(0, 0, reference::encode(f32, 1));
    for (int row = 0; row < 4096; ++row)
      call.a.values.set(row, 0, std::ldexp(1 + row * 0x1p-12, row % 61 - 30));
    call.a.values.set_bits(0, 0, 0x7FFFFFFF);
    call.a.values.set_bits(1, 0, 0x7F7FFFFF);
    call.a.values.set(2, 0, -INFINITY);
    expect_exact(call);
  }
}

TEST(GemmNumerics, AlphaIsRoundedBeforeBiasIsAdded) {
  GemmCase call(parse_gemm("gemm n=64 k=1 a=f32 b=e4m3:row out=f32 bias=f32"), 1,
                {.alpha = Alpha::per_column});
  make_one_hot(call.a.values);
  on_every_path(call, [&] {
    for (int col = 0; col < 64; ++col) {
      const auto sum =
          static_cast<float>(reference::dequantize_row(call.spec.b, call.b.operand(), col)[0]);
      const float product = sum * static_cast<float>(call.alpha.value(0, col));
      ASSERT_EQ(call.out.value(0, col), product + static_cast<float>(call.bias.value(0, col)));
    }
  });
}

TEST(GemmNumerics, TinyAndHugeRowsAreEachAccurateInOneCall) {
  for (const char* formats :
       {"a=f32 b=e4m3:128x128", "a=bf16 b=e4m3:128x128", "a=f32 b=nvfp4", "a=bf16 b=mxfp4"}) {
    GemmCase call(parse_gemm(std::string("gemm n=64 k=1056 out=f32 ") + formats), 13);
    for (int row = 0; row < 13; ++row) {
      for (int k = 0; k < 1056; ++k)
        call.a.values.set(row, k, call.a.values.value(row, k) * std::pow(10.0, 5 * row - 30));
    }
    const auto cols = reference::sample(64, 64);
    on_every_path(call, [&] {
      for (int row = 0; row < 13; ++row) {
        EXPECT_LE(reference::relative_error(reference::read(call.out.view(), {row}, cols),
                                            reference::gemm(call.spec, call.args(), {row}, cols)),
                  call.tolerance())
            << row;
      }
    });
  }
}

TEST(GemmNumerics, AHugeActivationAndAHugeScaleDoNotOverflowEarly) {
  GemmCase call(parse_gemm("gemm n=9 k=32 a=f32 b=e4m3:tensor out=f32"), 1);
  call.a.values.fill([](std::int64_t /*row*/, std::int64_t /*col*/) { return 0U; });
  call.a.values.set(0, 0, 0x1p100);
  call.b.values.fill([](std::int64_t row, std::int64_t /*col*/) { return row % 2; });
  call.b.set_scale_bits(0, 0, reference::encode(f32, 0x1p36));
  expect_exact(call);
}

TEST(GemmNumerics, ANanReachesItsRowOrColumnAndNoOther) {
  for (const char* rest :
       {"k=288 a=bf16 out=bf16", "k=300 a=f32 out=f16", "k=288 a=e4m3:1x128 out=f32",
        "k=320 a=bf16 out=f32", "k=320 a=f16 out=f32"}) {
    GemmCase call(parse_gemm(std::string("gemm n=51 b=e4m3:1x128 ") + rest), 7);
    const std::int64_t last = call.spec.k - 1;
    call.a.values.set(2, 130, NAN);
    call.a.values.set(6, last, -NAN);
    call.b.values.set_bits(0, last, 0x7F);
    call.b.values.set_bits(21, 0, 0xFF);
    call.b.values.set_bits(50, 133, 0x7F);
    call.b.set_scale_bits(33, 1, 0x7FC00000);
    on_every_path(call, [&] {
      for (int row = 0; row < 7; ++row) {
        for (int col = 0; col < 51; ++col) {
          const bool wanted =
              row == 2 || row == 6 || col == 0 || col == 21 || col == 33 || col == 50;
          ASSERT_EQ(std::isnan(call.out.value(row, col)), wanted) << row << ", " << col;
        }
      }
    });
  }
}

TEST(GemmNumerics, ANanFp4ScaleReachesItsRowOrColumnAndOneInThePaddingNone) {
  for (const char* formats : {"a=nvfp4:swizzled b=nvfp4:swizzled", "a=mxfp4 b=mxfp4:swizzled",
                              "a=mxfp8 b=nvfp4:swizzled8x4"}) {
    GemmCase call(parse_gemm(std::string("gemm n=51 k=288 out=f32 ") + formats), 7);
    const auto nan = [](const Format& format) { return format.scale_type() == e4m3 ? 0x7F : 0xFF; };
    call.a.set_scale_bits(2, 5, nan(call.spec.a));
    call.b.set_scale_bits(21, 1, nan(call.spec.b));
    call.b.set_scale_bits(50, 288 / call.spec.b.block_cols() - 1, nan(call.spec.b));
    on_every_path(call, [&] {
      for (int row = 0; row < 7; ++row) {
        for (int col = 0; col < 51; ++col) {
          ASSERT_EQ(std::isnan(call.out.value(row, col)), row == 2 || col == 21 || col == 50)
              << row << ", " << col;
        }
      }
    });
  }
}

TEST(GemmNumerics, ZeroScalesGiveZero) {
  GemmCase call(parse_gemm("gemm n=16 k=64 a=bf16 b=e4m3:tensor out=f32"), 3);
  call.b.set_scale_bits(0, 0, 0);
  expect_exact(call);
}

}  // namespace
}  // namespace blockjit::test
