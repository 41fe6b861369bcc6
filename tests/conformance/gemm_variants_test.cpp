// Every function of every variant, at a size that has an edge each way.

#include <cmath>

#include "tests/support/gemm_case.hpp"
#include "tests/support/helpers.hpp"

namespace blockjit::test {
namespace {

/// Claims many threads, so that a call splits its work for them, but uses one.
class Crowd final : public Executor {
 public:
  explicit Crowd(int threads) : threads_(threads) {}
  void parallel_for(std::int64_t count, Task task) override {
    this_thread().parallel_for(count, task);
  }
  [[nodiscard]] int threads() const override { return threads_; }

 private:
  int threads_;
};

/// Such as "int8_nvfp4_9": the two operands' types, and the case's number.
std::string name_of(const testing::TestParamInfo<const char*>& test) {
  const auto type_of = [text = std::string(test.param)](const char* key) {
    const std::size_t start = text.find(key) + 2;
    return text.substr(start, text.find_first_of(": ", start) - start) + "_";
  };
  return type_of("a=") + type_of("b=") + std::to_string(test.index);
}

class EveryVariant : public testing::TestWithParam<const char*> {};

TEST_P(EveryVariant, GivesTheSameRightBitsHoweverItsWorkIsSplit) {
  if (has_gpus()) GTEST_SKIP() << "a GPU's work has one split";
  const GemmSpec spec = parse_gemm(std::string("gemm n=71 ") + GetParam());
  for (const GemmKernel& kernel : every_variant(spec)) {
    // One row more than the block that a name starts with, or than two of the finest split's.
    const std::string& name = kernel.variant(1);
    const int block_rows = std::stoi(name.substr(name.find('-') + 1));
    const int m = std::min(block_rows, name.starts_with("tile") ? 64 : 32) + 1;
    GemmCase call(spec, m, {.alpha = Alpha::per_column});
    for (const Weights weights : kBothWeights) {
      SCOPED_TRACE(name + " on " + std::string(kernel.target().name()));
      call.run(kernel, weights);
      ASSERT_TRUE(call.is_right());
      const auto bits = call.output_bits();
      for (const int threads : {3, 128}) {
        Crowd crowd(threads);
        call.run(kernel, weights, &crowd);
        ASSERT_EQ(call.output_bits(), bits) << threads << " threads";
      }
    }
  }
}

INSTANTIATE_TEST_SUITE_P(
    Formats, EveryVariant,
    testing::Values("k=192 a=bf16 b=e4m3:128x128 out=bf16 bias=f32",
                    "k=173 a=f32 b=e4m3:1x32:bf16 out=f32",
                    "k=192 a=f16 b=e4m3:row out=f16 bias=f16",
                    "k=160 a=mxfp8:swizzled b=mxfp8:swizzled8x4 out=f32",
                    "k=144 a=bf16 b=nvfp4:swizzled out=f32", "k=160 a=f16 b=mxfp4 out=f32",
                    "k=160 a=e4m3:1x128:colmajor b=mxfp4 out=f32",
                    "k=144 a=nvfp4:swizzled b=nvfp4 out=f32",
                    "k=160 a=mxfp4 b=mxfp4:swizzled out=bf16", "k=144 a=int8:1x32 b=nvfp4 out=f32",
                    "k=160 a=int8:1x32 b=mxfp4 out=f32", "k=192 a=bf16 b=bf16 out=f32 bias=bf16",
                    "k=173 a=f16 b=f16 out=f32"),
    name_of);

class SplitK : public testing::TestWithParam<const char*> {};

// K has three segments, and the last is short. Every byte of the workspace starts as 0xFF.
TEST_P(SplitK, GivesTheBitsOfOneThreadAndKeepsANanInItsColumn) {
  if (has_gpus()) GTEST_SKIP() << "a GPU's work has one split";
  const GemmSpec spec = parse_gemm(std::string("gemm n=19 k=1088 out=f32 ") + GetParam());
  for (const Place& place : fast_places()) {
    const GemmKernel kernel = place.compile(spec);
    for (const std::int64_t m : {1, 5, 11}) {
      GemmCase call(spec, m, {.alpha = Alpha::per_column});
      for (const Weights weights : kBothWeights) {
        SCOPED_TRACE(kernel.variant(m) + " on " + std::string(kernel.target().name()));
        call.run(kernel, weights);
        ASSERT_TRUE(call.is_right());
        const auto bits = call.output_bits();
        ThreadExecutor threads(24);
        call.run(kernel, weights, &threads);
        ASSERT_EQ(call.output_bits(), bits);
      }
      if (spec.b.element() == e2m1) continue;
      call.b.values.set(17, 600, NAN);
      Crowd crowd(24);
      call.run(kernel, Weights::in_place, &crowd);
      for (int col = 0; col < spec.n; ++col)
        ASSERT_EQ(std::isnan(call.out.value(m - 1, col)), col == 17);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Formats, SplitK,
                         testing::Values("a=bf16 b=e4m3:128x128", "a=f32 b=nvfp4",
                                         "a=int8:1x32 b=mxfp4", "a=bf16 b=bf16"),
                         name_of);

}  // namespace
}  // namespace blockjit::test
