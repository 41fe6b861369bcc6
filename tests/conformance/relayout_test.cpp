#include <numeric>

#include "runtime/ops/relayout/reference.hpp"
#include "tests/support/cast_case.hpp"
#include "tests/support/helpers.hpp"

namespace blockjit::test {
namespace {

using Bytes = std::vector<std::uint8_t>;

RelayoutKernel kernel_for(const std::string& keys) {
  return places().back().compile(Spec::parse("relayout " + keys).relayout());
}

Bytes counting(std::size_t size) {
  Bytes bytes(size);
  for (std::size_t i = 0; i < size; ++i) bytes[i] = 1 + i % 251;
  return bytes;
}

TEST(Relayout, SwizzlingPutsScalesWhereTheDefinitionSays) {
  const Bytes in = counting(200 * 8);
  Bytes out(256 * 8, 0xFF);
  invoke(
      kernel_for("k=128 in=nvfp4 out=nvfp4:swizzled"),
      {.in = TensorView(in.data(), e4m3, {200, 8}), .out = TensorView(out.data(), e4m3, {2048})});
  for (const auto& [r, c, offset] : {std::array{1, 0, 16},
                                     {32, 0, 4},
                                     {0, 4, 512},
                                     {127, 3, 511},
                                     {128, 0, 1024},
                                     {199, 7, 1659}}) {
    EXPECT_EQ(out[offset], in[r * 8 + c]) << r << ", " << c;
  }
  EXPECT_EQ(std::ranges::count(out, 0), 56 * 8);
}

TEST(Relayout, EveryPairOfLayoutsIsRight) {
  std::mt19937_64 random(1);
  for (const Format& format : {mxfp4, fp8_block(2, 128)}) {
    for (int from = 0; from < 4; ++from) {
      const Format in = format.with_layout(static_cast<ScaleLayout>(from));
      const TestOperand scales(in, 263, 2880, Spacing::dense, Flush::end, random);
      for (int to = 0; to < 4; ++to) {
        const Format out = format.with_layout(static_cast<ScaleLayout>(to));
        EXPECT_TRUE(relayouts_right({.k = 2880, .in = in, .out = out}, scales));
      }
    }
  }
}

TEST(Relayout, AStackIsPaddedOneMatrixAtATimeAndComesBack) {
  const Bytes in = counting(3 * 200 * 90);
  const TensorView stack(in.data(), e8m0, {3, 200, 90});
  const RelayoutKernel there = kernel_for("k=2880 in=mxfp4 out=mxfp4:swizzled");
  Bytes swizzled(3 * 256 * 92, 0xFF);
  Bytes expected = swizzled;
  ThreadExecutor threads(3);
  invoke(there, {.in = stack, .out = {swizzled.data(), e8m0, {3, 256, 92}}, .executor = &threads});
  reference::relayout(there.spec(), {.in = stack, .out = {expected.data(), e8m0, {3, 256, 92}}},
                      200, 3);
  EXPECT_EQ(swizzled, expected);
  EXPECT_EQ(swizzled[256 * 92], in[200 * 90]);

  Bytes eights(3 * 200 * 92);
  invoke(kernel_for("k=2880 in=mxfp4:swizzled out=mxfp4:swizzled8x4"),
         {.in = {swizzled.data(), e8m0, {std::ssize(swizzled)}},
          .out = {eights.data(), e8m0, {std::ssize(eights)}},
          .m = 200});
  Bytes back(in.size());
  invoke(kernel_for("k=2880 in=mxfp4:swizzled8x4 out=mxfp4"),
         {.in = {eights.data(), e8m0, {std::ssize(eights)}},
          .out = {back.data(), e8m0, {3, 200, 90}}});
  EXPECT_EQ(back, in);
}

TEST(Relayout, TallBlocksTakeAnyMThatTheirGridAllows) {
  const std::vector<float> in{1, 2, 3, 4};
  for (const char* m : {"", "m=130 ", "m=1..200 ", "m=250..300 "}) {
    std::vector<float> out(4);
    invoke(kernel_for(m + std::string("k=256 in=e4m3:128x128 out=e4m3:128x128:colmajor")),
           {.in = {in.data(), f32, {2, 2}}, .out = {out.data(), f32, {2, 2}, {1, 2}}});
    EXPECT_THAT(out, testing::ElementsAre(1, 3, 2, 4)) << m;
  }
}

}  // namespace
}  // namespace blockjit::test
