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
  [[noreturn]] void run_with(std::string_view from, std::string_view to) const {
    ::setenv("CUDA_SIM_RACES", checks_races ? "1" : "0", 1);
    // More steps than stages, so the ring wraps.
    const GemmSpec spec = parse_gemm("gemm n=256 k=1024 b=e4m3:128x128 out=bf16 " + keys);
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
  void expect_caught(std::string_view from, std::string_view to, const char* report) const {
    EXPECT_EXIT(run_with(from, to), testing::ExitedWithCode(1), report);
  }

  /// The race check reports it first. Without that check, it has this symptom.
  void expect_race(std::string_view from, std::string_view to, const char* symptom) {
    expect_caught(from, to, "a race");
    checks_races = false;
    expect_caught(from, to, symptom);
    checks_races = true;
  }

  bool checks_races = true;
  std::string keys = "a=e4m3:1x128 variant=tma-128x128";
};

TEST_F(PlantedFault, AHarmlessChangePasses) {
  EXPECT_EXIT(run_with("wait(lap ^ 1)", "wait(1 - lap)"), testing::ExitedWithCode(0), "");
}

TEST_F(PlantedFault, AMissingWgmmaWaitIsCaught) {
  expect_race("wgmma.wait_group.sync.aligned 0;", "", "an error of nan");
}

TEST_F(PlantedFault, AMissingProxyFenceIsCaught) {
  expect_caught("index]);\n      fence_for_tma();", "index]);", "no fence.proxy.async");
  expect_caught("init();\n    fence_for_tma();", "init();", "no fence.proxy.async");
}

TEST_F(PlantedFault, AWrongPhaseIsCaught) {
  expect_caught("wait(lap ^ 1)", "wait(lap)", "deadlock");
  expect_race("full[stage].wait(ring.lap)", "full[stage].wait(0)", "no thread waited for a copy");
}

TEST_F(PlantedFault, AWrongByteCountIsCaught) {
  expect_caught("expect(kTileN", "expect(16 + kTileN", "lacks 0 arrivals and 16 bytes");
  expect_caught("expect(kTileN * kWeightBytes +", "expect(", "lacks 0 arrivals and -16384 bytes");
}

TEST_F(PlantedFault, AStageThatIsReleasedTooSoonIsCaught) {
  expect_race("init(kWarps * kTilesInPair)", "init(1)", "deadlock|an error of|too many");
}

TEST_F(PlantedFault, AMissingWaitForThePreviousKernelIsCaught) {
  expect_caught("start();\n  wait_for_previous_kernel();", "start();", "no griddepcontrol.wait");
}

TEST_F(PlantedFault, APairThatDoesNotWaitForItsOtherBlockIsCaught) {
  keys = "a=e4m3:1x128 variant=tma-128x128-pair";
  expect_caught("  wait_for_cluster_to_start();", "", "may not have started");
  expect_caught("i < kStages; ++i, ring", "i < 0; ++i, ring", "has exited");
}

TEST_F(PlantedFault, AClusterThatAddsItsPartsTooSoonIsCaught) {
  keys = "a=e4m3:1x128 variant=tma-128x128-k2";
  expect_race("wait_for_other_blocks(arrived_);", "", "has exited|no thread waited");
}

TEST_F(PlantedFault, ATransposedOutputThatIsStoredTooSoonIsCaught) {
  keys = "a=bf16 variant=swap-128x128";
  expect_race("fence_for_tma();\n      sync_warpgroup(warp);", "fence_for_tma();",
              "no fence.proxy.async|an error of");
}

}  // namespace
}  // namespace blockjit::test
