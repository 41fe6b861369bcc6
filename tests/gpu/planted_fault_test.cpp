// The native kernel with one mistake in its source, which the simulator must catch.

#include "codegen/cuda/backend.hpp"
#include "codegen/cuda/nvrtc.hpp"
#include "tests/support/altered_code.hpp"
#include "tests/support/helpers.hpp"

namespace blockjit::test {
namespace {

class PlantedFault : public testing::Test {
 protected:
  void SetUp() override {
    if (!is_simulated()) GTEST_SKIP() << "these mistakes could hang a real card";
    if (places_of("sm_90a").empty()) GTEST_SKIP() << "no sm_90 is simulated";
    // An error sticks to its context, so each runs in a new process.
    GTEST_FLAG_SET(death_test_style, "threadsafe");
  }

  /// Exits with 0 if the kernel is right when each `from` in its source has become `to`.
  [[noreturn]] static void run_with(std::string_view from, std::string_view to) {
    // More steps than stages, so the ring wraps.
    const GemmSpec spec =
        parse_gemm("gemm n=128 k=1024 a=e4m3:1x128 b=e4m3:128x128 out=bf16 variant=tma-128x128");
    const Target target("sm_90a");
    const std::string source =
        replaced(cuda::backend().source(spec, target, spec.variant), from, to);
    const GemmKernel kernel = from_altered_cache(
        [&](const RuntimeOptions& options) {
          return Runtime(options).compile(spec, places_of("sm_90a").front().device);
        },
        [&](const std::string& code) {
          const bool is_native = code.find("wgmma") != std::string::npos;
          return is_native ? cuda::compile(source, target, {}).code : code;
        });
    GemmCase call(spec, 128);
    try {
      call.run(kernel, Weights::in_place);
    } catch (const Error&) {
      std::_Exit(1);
    }
    const testing::AssertionResult result = call.is_right();
    std::fputs(result.message(), stderr);
    std::_Exit(result ? 0 : 1);
  }

  // NOLINTNEXTLINE(readability-function-cognitive-complexity): that of GoogleTest's macro.
  static void expect_caught(std::string_view from, std::string_view to, const char* report) {
    EXPECT_EXIT(run_with(from, to), testing::ExitedWithCode(1), report);
  }
};

TEST_F(PlantedFault, AHarmlessChangePasses) {
  EXPECT_EXIT(run_with("ring.lap ^ 1", "1 - ring.lap"), testing::ExitedWithCode(0), "");
}

TEST_F(PlantedFault, AMissingWgmmaWaitIsCaught) {
  expect_caught("wgmma.wait_group.sync.aligned 0;", "", "an error of nan");
}

TEST_F(PlantedFault, AMissingProxyFenceIsCaught) {
  expect_caught("totals);\n    fence_for_tma();", "totals);", "no fence.proxy.async");
  expect_caught("init(kWarps);\n    fence_for_tma();", "init(kWarps);", "no fence.proxy.async");
}

TEST_F(PlantedFault, AWrongPhaseIsCaught) {
  expect_caught("wait(ring.lap ^ 1)", "wait(ring.lap)", "deadlock");
  expect_caught("full[stage].wait(ring.lap)", "full[stage].wait(0)", "no thread waited for a copy");
}

TEST_F(PlantedFault, AWrongByteCountIsCaught) {
  expect_caught("(kTall + kWide) * kStepBytes", "(kTall + kWide) * kStepBytes + 16",
                "lacks 0 arrivals and 16 bytes");
  expect_caught("(kTall + kWide) * kStepBytes", "kTall * kStepBytes",
                "lacks 0 arrivals and -16384 bytes");
}

TEST_F(PlantedFault, AStageThatIsReleasedTooSoonIsCaught) {
  expect_caught("shared.empty[threadIdx.x].init(kWarps)", "shared.empty[threadIdx.x].init(1)",
                "deadlock|an error of|too many");
}

}  // namespace
}  // namespace blockjit::test
