// The shapes of real layers, on the planner's variants and the default threads.

#include "tests/support/gemm_case.hpp"
#include "tests/support/helpers.hpp"

namespace blockjit::test {
namespace {

constexpr const char* kTooLarge = "a real layer is too large for the simulator";

using Shape = std::pair<std::int64_t, std::int64_t>;

void expect_right(GemmCase& call) {
  const bool is_slow = call.m * call.spec.n * call.spec.k > std::int64_t{1} << 32 && !full_run();
  for (const Place& place : is_slow ? std::vector{places().back()} : fast_places()) {
    const GemmKernel kernel = place.compile(call.spec);
    for (const Weights weights : kBothWeights) {
      if (weights == Weights::packed && !can_pack(kernel)) continue;
      if (weights == Weights::in_place && can_pack(kernel) && call.m > 512 && is_slow) continue;
      call.run(kernel, weights, nullptr);
      EXPECT_TRUE(call.is_right(full_run() ? 256 : 131)) << kernel.target().name();
    }
  }
}

class W8A16 : public testing::TestWithParam<Shape> {};

TEST_P(W8A16, MatchesTheReferenceWithAndWithoutBias) {
  const auto [n, k] = GetParam();
  if (is_simulated() && n > 256) GTEST_SKIP() << kTooLarge;
  constexpr std::array kTypes{f32, bf16, f16};
  std::size_t turn = 0;
  for (const std::int64_t m : {1, 4, 16, 64, 128}) {
    GemmCase call({.n = n, .k = k, .a = kTypes[turn++ % 3], .b = fp8_block(128, 128), .bias = f32},
                  m);
    expect_right(call);
    call.spec.bias.reset();
    expect_right(call);
  }
}

INSTANTIATE_TEST_SUITE_P(Layers, W8A16,
                         testing::Values(Shape{128, 256}, Shape{256, 512}, Shape{512, 1024},
                                         Shape{1024, 2048}, Shape{5120, 5120}, Shape{17408, 5120},
                                         Shape{5120, 17408}));

class W8A8 : public testing::TestWithParam<std::int64_t> {};

// A quick run takes one K for each M and N, and so every K for each M. A large M pairs a large N
// with a small K, and the others rotate the pairs.
TEST_P(W8A8, MatchesTheReferenceWithSignedColumnMajorScales) {
  if (is_simulated()) GTEST_SKIP() << kTooLarge;
  constexpr std::array<std::int64_t, 6> kN{128, 512, 1024, 4096, 8192, 14080};
  constexpr std::array<std::int64_t, 6> kK{512, 1024, 4096, 8192, 14080, 16384};
  const std::int64_t m = GetParam();
  for (std::size_t i = 0; i < kN.size(); ++i) {
    for (std::size_t j = 0; j < kK.size(); ++j) {
      if (!full_run() && (i + j + (m >= 512 ? 1 : m)) % kK.size() != 0) continue;
      GemmCase call({.n = kN[i],
                     .k = kK[j],
                     .a = fp8_block(1, 128).with_layout(ScaleLayout::colmajor),
                     .b = fp8_block(128, 128).with_layout(j % 2 == 0 ? ScaleLayout::rowmajor
                                                                     : ScaleLayout::colmajor)},
                    m);
      expect_right(call);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Batches, W8A8, testing::Values(1, 3, 5, 127, 128, 512, 1024, 4096));

TEST(AwkwardShapes, OddBlocksStayAccurateOverAVeryLongK) {
  if (is_simulated()) GTEST_SKIP() << kTooLarge;
  GemmCase call(parse_gemm("gemm m=1 n=16 k=1048576 a=f32 b=e4m3:1x24 out=f32"), 1);
  for (const Place& place : places()) {
    call.run(place.compile(call.spec), Weights::in_place);
    EXPECT_TRUE(call.is_right());
  }
}

// Tensor cores truncate each sum, so their error grows with the terms, and not with their root.
TEST(AwkwardShapes, Fp4WeightsStayAccurateOverAVeryLongK) {
  if (is_simulated()) GTEST_SKIP() << kTooLarge;
  for (const char* formats : {"a=bf16 b=nvfp4", "a=bf16 b=mxfp4", "a=nvfp4 b=nvfp4"}) {
    GemmCase call(parse_gemm(std::string("gemm n=16 k=1048576 out=f32 ") + formats), 2);
    for (const Place& place : places()) {
      GemmSpec pinned = call.spec;
      // That for a large M, which never splits K.
      pinned.m = 4096;
      pinned.variant = place.compile(pinned).variant(4096);
      pinned.m = 2;
      call.run(place.compile(pinned), Weights::in_place);
      EXPECT_TRUE(call.is_right());
    }
  }
}

/// Small enough for qemu, which is the only place where most hosts can run the Arm kernels.
class SmallShapes : public testing::Test {
 protected:
  void SetUp() override {
    if (is_simulated() && places_of("neon").empty())
      GTEST_SKIP()
          << "these sizes suit the Arm kernels, and are slow under Bochs and the simulator";
  }

  static void expect_right_at(std::int64_t m, const std::string& fields) {
    SCOPED_TRACE(fields + " m=" + std::to_string(m));
    GemmCase call(parse_gemm("gemm out=f32 " + fields), m);
    expect_right(call);
  }
};

// On Arm a task has 192 rows, and a pass 576.
TEST_F(SmallShapes, RowsPastOneTaskAndOnePassAreRightWithFloatsAndInt8) {
  for (const char* formats : {"a=bf16 b=e4m3:128x128", "a=bf16 b=mxfp4", "a=int8:1x32 b=mxfp4"}) {
    if (has_gpus() && std::string_view(formats).starts_with("a=int8")) continue;  // CPUs only.
    for (const std::int64_t m : {193, 601})
      expect_right_at(m, std::string("n=40 k=288 ") + formats);
  }
}

TEST_F(SmallShapes, FewColumnsStayAccurateOverALongK) {
  for (const char* formats : {"a=bf16 b=nvfp4", "a=bf16 b=e4m3:128x128"}) {
    for (const std::int64_t m : {1, 5}) expect_right_at(m, std::string("n=8 k=65536 ") + formats);
  }
}

TEST(AwkwardShapes, MatchTheReference) {
  if (is_simulated()) GTEST_SKIP() << kTooLarge;
  for (const auto& [n, k] :
       {Shape{576, 7168}, Shape{5760, 2880}, Shape{1536, 576}, Shape{2048, 768}}) {
    for (const std::int64_t m : {3, 5, 127}) {
      for (const Format& format :
           {fp8_block(1, 128), fp8_row, mxfp8.with_layout(ScaleLayout::swizzled), nvfp4,
            mxfp4.with_layout(ScaleLayout::swizzled)}) {
        GemmCase call({.n = n, .k = k, .a = format, .b = format}, m);
        expect_right(call);
        if (format.element() != e2m1) continue;
        GemmCase unquantized({.n = n, .k = k, .a = bf16, .b = format}, m);
        expect_right(unquantized);
      }
    }
  }
}

}  // namespace
}  // namespace blockjit::test
