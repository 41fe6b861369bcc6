// Each path of the native GEMM. The simulated card has 4 SMs, so these sizes give its thread blocks
// several tasks each, and take them round the ring of stages more than once.

#include "tests/support/gemm_case.hpp"
#include "tests/support/helpers.hpp"

namespace blockjit::test {
namespace {

struct NativeCase {
  const char* keys;
  std::int64_t m;
  Spacing out = Spacing::dense;
  bool is_for_sm_120 = false;
};

// NOLINTNEXTLINE(readability-identifier-naming): GoogleTest's name.
void PrintTo(const NativeCase& one, std::ostream* stream) { *stream << one.keys; }

class NativeGemm : public testing::TestWithParam<NativeCase> {};

TEST_P(NativeGemm, IsRightAndRepeatsItsBits) {
  GemmSpec spec = parse_gemm(std::string("gemm ") + GetParam().keys);
  const std::vector<Place> able = spec.a.element() == e2m1 || GetParam().is_for_sm_120
                                      ? places_of("sm_12")
                                      : places_of("sm_90a");
  if (able.empty()) GTEST_SKIP() << "no GPU here has this kernel";
  // A real card has over 30 times the SMs.
  if (!is_simulated()) spec.n += 40 * 1024;
  GemmCase call(spec, GetParam().m,
                {.alpha = Alpha::per_column,
                 .a = Spacing::aligned_rows,
                 .b = Spacing::aligned_rows,
                 .out = GetParam().out});
  for (const Place& place : able) {
    const GemmKernel kernel = place.compile(spec);
    call.run(kernel, Weights::in_place);
    EXPECT_TRUE(call.is_right());
    if (is_simulated() && !full_run()) continue;
    const auto first = call.output_bits();
    call.run(kernel, Weights::in_place);
    EXPECT_EQ(call.output_bits(), first);
  }
}

constexpr auto kFp8 = std::to_array<NativeCase>({
    {"n=392 k=656 a=e4m3:1x128:colmajor b=e4m3:128x128 out=bf16 bias=f32 variant=tma-128x128", 150},
    {"n=600 k=400 a=e4m3:1x128 b=e4m3:128x128 out=f16 bias=f16 variant=tma-256x112", 260},
    {"n=330 k=1552 a=e4m3:1x256:bf16 b=e4m3:20x128:f16 out=f32 variant=tma-64x48", 70,
     Spacing::aligned_rows},
    {"n=203 k=144 a=e4m3:row b=e4m3:row out=bf16 bias=bf16 variant=tma-64x96", 65,
     Spacing::transposed},
    {"n=520 k=272 a=e4m3:tensor b=e4m3:tensor out=bf16 variant=tma-128x176", 129,
     Spacing::reversed},
    {"n=130 k=1296 a=e4m3:1x128:e8m0:swizzled b=e4m3:128x128:e8m0 out=f32 variant=tma-64x64-k3",
     66},
    {"n=600 k=2064 a=e4m3:1x128 b=e4m3:128x128 out=bf16 bias=f32 variant=swap-8x64", 1},
    {"n=300 k=2064 a=e4m3:1x128:colmajor b=e4m3:128x128 out=f16 variant=swap-32x128-k3", 35,
     Spacing::spread},
    {"n=70 k=512 a=e4m3:3x128 b=e4m3:row out=f32 variant=swap-64x64-k2", 300},
    {"n=328 k=912 a=e4m3:1x128 b=e4m3:128x128 out=bf16 bias=f32 variant=tma-128x128-pair", 270},
    {"n=200 k=400 a=e4m3:1x128 b=e4m3:128x128 out=f32 variant=tma-256x128-pair", 300},
    {"n=200 k=1280 a=e4m3:1x128 b=e4m3:128x128 out=f16 bias=f16 variant=swap-64x128", 70},
    {"n=70 k=1024 a=e4m3:1x128 b=e4m3:128x128 out=bf16 variant=swap-8x64-k8", 3},
    {"n=70 k=1152 a=e4m3:1x128 b=e4m3:128x128 out=bf16 variant=swap-16x64-k9", 11},
});

constexpr auto kWeightOnly = std::to_array<NativeCase>({
    {"n=600 k=2064 a=bf16 b=e4m3:128x128 out=bf16 bias=f32 variant=swap-8x64", 1},
    {"n=300 k=1040 a=f16 b=e4m3:20x256:bf16:colmajor out=f32 variant=swap-16x128-k3", 19},
    {"n=328 k=528 a=bf16 b=e4m3:row out=bf16 bias=bf16 variant=swap-160x128-pair", 170},
    {"n=300 k=400 a=f16 b=e4m3:128x128 out=f16 variant=swap-128x256", 130, Spacing::padded_rows},
    {"n=600 k=2336 a=bf16 b=nvfp4 out=bf16 bias=f32 variant=swap-8x128", 5},
    {"n=300 k=2048 a=f16 b=nvfp4:swizzled out=f16 variant=swap-32x64-k2", 35, Spacing::spread},
    {"n=520 k=640 a=bf16 b=nvfp4 out=bf16 bias=f32 variant=swap-128x256-pair", 150},
    {"n=203 k=352 a=bf16 b=nvfp4:colmajor out=f16 variant=swap-256x128", 270, Spacing::transposed},
    {"n=300 k=2880 a=bf16 b=mxfp4 out=f32 variant=swap-16x128-k4", 16},
    {"n=264 k=768 a=bf16 b=mxfp4:swizzled8x4 out=bf16 variant=swap-96x128", 100},
});

constexpr auto kFp4 = std::to_array<NativeCase>({
    {"n=392 k=800 a=nvfp4:swizzled b=nvfp4:swizzled out=bf16 bias=f32 variant=tma-128x128", 150},
    {"n=330 k=1056 a=mxfp4:swizzled b=mxfp4:swizzled out=f32 variant=tma-64x64", 140,
     Spacing::padded_rows},
    {"n=300 k=544 a=nvfp4 b=nvfp4:colmajor out=f16 variant=tma-64x128", 70},
    {"n=150 k=1056 a=mxfp4:swizzled8x4 b=mxfp4 out=bf16 variant=tma-128x64-k2", 270},
    {"n=600 k=1568 a=nvfp4:swizzled b=nvfp4:swizzled out=bf16 bias=bf16 variant=swap-16x64", 1},
    {"n=300 k=2080 a=mxfp4:swizzled b=mxfp4:swizzled out=f32 variant=swap-32x128-k3", 35},
});

constexpr auto kUnquantized = std::to_array<NativeCase>({
    {"n=600 k=1032 a=bf16 b=bf16 out=f32 bias=f32 variant=swap-8x64", 3},
    {"n=264 k=328 a=f16 b=f16 out=f16 variant=swap-128x256-pair", 150},
});

constexpr auto kFp8OnSm120 = std::to_array<NativeCase>({
    {"n=392 k=672 a=mxfp8:swizzled b=mxfp8:swizzled out=bf16 bias=f32 variant=tma-128x128", 150,
     Spacing::dense, true},
    {"n=300 k=1168 a=mxfp8 b=mxfp8:colmajor out=f32 variant=tma-64x128", 70, Spacing::dense, true},
    {"n=300 k=2048 a=mxfp8:swizzled8x4 b=mxfp8 out=f16 variant=swap-16x64", 3, Spacing::dense,
     true},
    {"n=392 k=656 a=e4m3:1x128:colmajor b=e4m3:128x128 out=bf16 bias=f32 variant=tma-128x128", 150,
     Spacing::dense, true},
    {"n=203 k=400 a=e4m3:row b=e4m3:row:bf16 out=f32 variant=tma-128x64", 130, Spacing::padded_rows,
     true},
    {"n=300 k=2064 a=e4m3:1x256:e8m0 b=e4m3:20x128 out=f16 variant=swap-32x128-k3", 35,
     Spacing::spread, true},
});

INSTANTIATE_TEST_SUITE_P(Unquantized, NativeGemm, testing::ValuesIn(kUnquantized));
INSTANTIATE_TEST_SUITE_P(Fp8OnSm120, NativeGemm, testing::ValuesIn(kFp8OnSm120));
INSTANTIATE_TEST_SUITE_P(Fp8, NativeGemm, testing::ValuesIn(kFp8));
INSTANTIATE_TEST_SUITE_P(WeightOnly, NativeGemm, testing::ValuesIn(kWeightOnly));
INSTANTIATE_TEST_SUITE_P(Fp4, NativeGemm, testing::ValuesIn(kFp4));

TEST(NativeGemmHandle, ServesEachMWithANativeKernelAndOddViewsWithAPortableOne) {
  if (places_of("sm_90a").empty() && places_of("sm_12").empty())
    GTEST_SKIP() << "no GPU here has a native kernel";
  for (const auto& [target, formats] : {std::pair{"sm_90a", "a=e4m3:1x128 b=e4m3:128x128"},
                                        {"sm_12", "a=nvfp4:swizzled b=nvfp4:swizzled"}}) {
    const GemmSpec spec = parse_gemm(std::string("gemm n=72 k=288 out=f32 ") + formats);
    for (const Place& place : places_of(target)) {
      const GemmKernel kernel = place.compile(spec);
      for (const std::int64_t m : {1, 17, 33, 65, 129, 257, 769, 2049}) {
        EXPECT_THAT(kernel.variant(m), testing::ContainsRegex(m <= 32 ? "^swap-" : "^(swap|tma)-"));
        GemmCase call(spec, m);
        call.run(kernel, Weights::in_place);
        EXPECT_TRUE(call.is_right());
      }
      for (const Spacing spacing : {Spacing::padded_rows, Spacing::reversed}) {
        GemmCase call(spec, 9, {.a = spacing});
        call.run(kernel, Weights::in_place);
        EXPECT_TRUE(call.is_right());
      }
    }
  }
}

}  // namespace
}  // namespace blockjit::test
