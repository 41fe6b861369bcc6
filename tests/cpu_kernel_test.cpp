// What only the CPU's kernels must do.

#include <xmmintrin.h>
#include <csignal>

#include "tests/support/cast_case.hpp"
#include "tests/support/helpers.hpp"

namespace blockjit::test {
namespace {

using testing::Each;

TEST(Mxcsr, ChangesNoGemmAndIsRestored) {
  constexpr unsigned kHostile =
      0x8000 | 0x6000 | 0x0040;  // Flush, truncate, and trap on everything.
  GemmCase call(parse_gemm("gemm n=40 k=256 a=f32 b=e4m3:128x128 out=f16"), 5);
  for (const GemmKernel& kernel : every_variant(call.spec)) {
    const GemmArgs args = call.args();
    kernel(args);
    const auto usual = call.output_bits();
    call.out.erase();
    const unsigned before = _mm_getcsr();
    _mm_setcsr(kHostile);
    kernel(args);
    const unsigned after = _mm_getcsr();
    _mm_setcsr(before);
    EXPECT_EQ(after, kHostile);
    EXPECT_EQ(call.output_bits(), usual);
  }
}

TEST(Mxcsr, ChangesNoOtherOpAndIsRestored) {
  /// Runs tasks with subnormals flushed, rounding towards zero, and every trap on.
  class Hostile final : public Executor {
   public:
    void parallel_for(std::int64_t count, Task task) override {
      constexpr unsigned kHostile = 0x8000 | 0x6000 | 0x0040;
      const unsigned before = _mm_getcsr();
      _mm_setcsr(kHostile);
      this_thread().parallel_for(count, task);
      const unsigned after = _mm_getcsr();
      _mm_setcsr(before);
      restored.push_back(after == kHostile);
    }
    std::vector<bool> restored;
  } hostile;

  const GuardedMatrix in = bell_rows(f32, 300, 256, 145);
  for (const char* out : {"e4m3:1x32", "mxfp4", "nvfp4"}) {
    EXPECT_TRUE(quantizes_right({.k = 256, .out = Format::parse(out)}, in, {.executor = &hostile}));
  }
  std::mt19937_64 random(1);
  TestOperand codes(mxfp8, 300, 256, Spacing::dense, Flush::end, random);
  codes.scales.fill([](std::int64_t row, std::int64_t /*col*/) { return row; });
  EXPECT_TRUE(
      dequantizes_right({.k = 256, .in = mxfp8, .out = bf16}, codes, {.executor = &hostile}));
  EXPECT_THAT(hostile.restored, testing::AllOf(testing::Not(testing::IsEmpty()), Each(true)));
}

TEST(HugeStrides, OffsetsPast32BitsWork) {
  constexpr std::int64_t kStride = (std::int64_t{1} << 29) + 1;
  GemmCase call(parse_gemm("gemm n=9 k=64 a=f32 b=e4m3:row out=f32"), 5);
  // Only the pages that hold a row are ever touched.
  const Mapping memory(9 * kStride);
  GemmArgs args = call.args();
  for (std::int64_t row = 0; row < 9; ++row) {
    for (std::int64_t k = 0; k < 64; ++k) {
      memory.bytes()[row * kStride + k] = static_cast<std::byte>(call.b.values.bits(row, k));
    }
  }
  args.b = {TensorView(memory.bytes().data(), e4m3, {9, 64}, {kStride, 1}), args.b.scales()};
  for (const GemmKernel& kernel : every_variant(call.spec)) {
    call.out.erase();
    kernel(args);
    EXPECT_TRUE(call.is_right());
  }
}

TEST(GemmPropertiesDeathTest, GuardPagesCatchAKernelThatReadsPastItsView) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const GemmCase call(parse_gemm("gemm n=8 k=64 a=f32 b=e4m3:row out=f32"), 1);
  GemmArgs args = call.args();
  const auto* codes = static_cast<const std::byte*>(args.b.values().data());
  args.b = {TensorView(codes + 1, e4m3, {8, 64}), args.b.scales()};
  const GemmKernel kernel = shared_runtime().compile(call.spec);
  // A sanitizer would turn the signal into an exit status.
  EXPECT_EXIT((std::signal(SIGSEGV, SIG_DFL), kernel(args)), testing::KilledBySignal(SIGSEGV), "");
}

}  // namespace
}  // namespace blockjit::test
