// What only the CPU's kernels must do.

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

#include <csignal>

#include "tests/support/cast_case.hpp"
#include "tests/support/helpers.hpp"

namespace blockjit::test {
namespace {

using testing::Each;

// The floating-point control register is FPCR on Arm, and MXCSR on x86.
#ifdef __aarch64__
constexpr std::uint64_t kHostile = 1 << 26     // AHP: f16 has no infinity and no NaN.
                                   | 1 << 25   // DN: every NaN becomes the default one.
                                   | 1 << 24   // FZ: subnormals are flushed.
                                   | 3 << 22   // Rounding is towards zero.
                                   | 1 << 19;  // FZ16: so are those of f16.

std::uint64_t control_register() {
  std::uint64_t bits = 0;
  asm volatile("mrs %0, fpcr" : "=r"(bits) : : "memory");
  return bits;
}
void set_control_register(std::uint64_t bits) {
  asm volatile("msr fpcr, %0" : : "r"(bits) : "memory");
}
#else
constexpr std::uint64_t kHostile = 0x8000 | 0x6000 | 0x0040;  // Flush, truncate, and trap on all.

std::uint64_t control_register() { return _mm_getcsr(); }
void set_control_register(std::uint64_t bits) { _mm_setcsr(bits); }
#endif

/// Runs `action` with the hostile settings, and says whether it left them as they were.
template <typename Action>
bool restores_hostile_settings(const Action& action) {
  const std::uint64_t before = control_register();
  set_control_register(kHostile);
  // An Arm CPU with no f16 arithmetic drops FZ16.
  const std::uint64_t accepted = control_register();
  action();
  const std::uint64_t after = control_register();
  set_control_register(before);
  return accepted != before && after == accepted;
}

/// Runs its tasks with the hostile settings.
class HostileExecutor final : public Executor {
 public:
  void parallel_for(std::int64_t count, Task task) override {
    restored.push_back(restores_hostile_settings([&] { this_thread().parallel_for(count, task); }));
  }
  std::vector<bool> restored;
};

TEST(FloatControl, ChangesNoGemmAndIsRestored) {
  GemmCase call(parse_gemm("gemm n=40 k=256 a=f32 b=e4m3:128x128 out=f16"), 5);
  for (const GemmKernel& kernel : every_variant(call.spec)) {
    const GemmArgs args = call.args();
    kernel(args);
    const auto usual = call.output_bits();
    call.out.erase();
    EXPECT_TRUE(restores_hostile_settings([&] { kernel(args); }));
    EXPECT_EQ(call.output_bits(), usual);
  }
}

TEST(FloatControl, ChangesNoOtherOpAndIsRestored) {
  HostileExecutor hostile;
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
