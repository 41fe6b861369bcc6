// Shapes that reach each path of the tensor-core GEMM, which random ones seldom do.

#include "tests/support/gemm_case.hpp"
#include "tests/support/helpers.hpp"

namespace blockjit::test {
namespace {

void expect_every_variant_right(const std::string& keys, std::int64_t m) {
  GemmCase call(parse_gemm("gemm " + keys), m,
                {.alpha = Alpha::per_column,
                 .a = Spacing::aligned_rows,
                 .b = Spacing::aligned_rows,
                 .out = Spacing::padded_rows});
  for (const GemmKernel& kernel : every_variant(call.spec)) {
    call.run(kernel, Weights::in_place);
    EXPECT_TRUE(call.is_right()) << kernel.variant(m) << " on " << kernel.target().name();
    const auto first = call.output_bits();
    call.run(kernel, Weights::in_place);
    EXPECT_EQ(call.output_bits(), first);
    if (!can_pack(kernel)) continue;
    call.run(kernel, Weights::packed);
    EXPECT_TRUE(call.is_right()) << kernel.variant(m) << ", packed, on " << kernel.target().name();
  }
}

TEST(TensorCores, EveryPairOfFormatsIsRightWithKSplitAndRagged) {
  for (const char* keys :
       {"k=1157 a=bf16 b=e4m3:128x128 out=bf16 bias=f32",
        "k=1157 a=f16 b=e4m3:20x96:f16:colmajor out=f32",
        "k=1200 a=e4m3:1x128:colmajor b=e4m3:128x128 out=f16 bias=f16",
        "k=1190 a=mxfp8:swizzled b=mxfp8 out=f32", "k=1168 a=bf16 b=nvfp4:swizzled out=f32",
        "k=1184 a=f16 b=mxfp4:swizzled8x4 out=f32", "k=1168 a=nvfp4:swizzled b=nvfp4 out=bf16",
        "k=1184 a=mxfp4 b=nvfp4:colmajor out=f32", "k=1184 a=e4m3:row b=mxfp4 out=f32"}) {
    expect_every_variant_right(std::string("n=131 ") + keys, 19);
  }
}

TEST(TensorCores, UnquantizedWeightsAndMxfp4InBf16AreRightWithKSplitAndRagged) {
  for (const char* keys : {"k=600 a=bf16 b=bf16 out=f32 bias=bf16", "k=589 a=f16 b=f16 out=f32",
                           "k=1184 a=bf16 b=mxfp4 out=f32"}) {
    expect_every_variant_right(std::string("n=131 ") + keys, 19);
  }
}

TEST(TensorCores, ManyTilesAreEachWrittenOnce) {
  expect_every_variant_right("n=260 k=40 a=bf16 b=e4m3:tensor out=f32", 1100);
}

TEST(TensorCores, AThreadBlockMayTakeSeveralTasks) {
  expect_every_variant_right("n=17000 k=48 a=f16 b=nvfp4 out=f32", 1);
}

}  // namespace
}  // namespace blockjit::test
