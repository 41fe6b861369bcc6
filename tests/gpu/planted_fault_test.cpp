// Each family of GEMM with one mistake in its source, which the simulator must catch.

#include "tests/gpu/planted_fault.hpp"

namespace blockjit::test {
namespace {

class PlantedFault : public AlteredGemm {
 protected:
  PlantedFault() : AlteredGemm("sm_90a", "a=e4m3:1x128 b=e4m3:128x128 variant=tma-128x128") {}
};

TEST_F(PlantedFault, AHarmlessChangePasses) { expect_harmless("wait(lap ^ 1)", "wait(1 - lap)"); }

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
  expect_symptom("expect(kTileN * kWeightBytes +", "expect(", "lacks 0 arrivals and -16384 bytes");
  expect_caught("expect(kTileN * kWeightBytes +", "expect(", "after the TMA write|-16384 bytes");
}

TEST_F(PlantedFault, AStageThatIsReleasedTooSoonIsCaught) {
  expect_race("init(kWarps * kTilesInPair)", "init(1)", "deadlock|an error of|too many");
}

TEST_F(PlantedFault, AMissingWaitForThePreviousKernelIsCaught) {
  expect_caught("start();\n  wait_for_previous_kernel();", "start();", "no griddepcontrol.wait");
}

TEST_F(PlantedFault, APairThatDoesNotWaitForItsOtherBlockIsCaught) {
  keys = "a=e4m3:1x128 b=e4m3:128x128 variant=tma-128x128-pair";
  expect_caught("  wait_for_cluster_to_start();", "", "may not have started");
  expect_caught("i < kStages; ++i, ring", "i < 0; ++i, ring", "has exited");
}

TEST_F(PlantedFault, AClusterThatAddsItsPartsTooSoonIsCaught) {
  keys = "a=e4m3:1x128 b=e4m3:128x128 variant=tma-128x128-k2";
  expect_race("wait_for_other_blocks(arrived_);", "", "has exited|no thread waited");
}

TEST_F(PlantedFault, ATransposedOutputThatIsStoredTooSoonIsCaught) {
  keys = "a=bf16 b=e4m3:128x128 variant=swap-128x128";
  expect_race("fence_for_tma();\n      sync_warpgroup(warp);", "fence_for_tma();",
              "no fence.proxy.async|an error of");
}

TEST_F(PlantedFault, AStageThatWgmmaStillReadsIsCaught) {
  // The release moves from after the wait to before it.
  expect_caught("wait_for_products(sums);\n}\n",
                "}\n#define release(empty) release(empty), wait_for_products(sums)\n",
                "TMA write is not ordered after the wgmma read");
}

TEST_F(PlantedFault, AMissingSyncwarpIsCaught) {
  expect_caught("empty) {\n  __syncwarp();", "empty) {", "write is not ordered after the read");
  expect_caught("fence_for_tma();\n      __syncwarp();", "fence_for_tma();",
                "TMA read is not ordered after the write");
}

TEST_F(PlantedFault, AMissingBarrierAfterTheSetUpIsCaught) {
  expect_caught("__syncthreads();\n  wait_for_cluster", "wait_for_cluster",
                "no mbarrier was initialized|mbarrier is not ordered");
}

TEST_F(PlantedFault, AMissingWaitForTheScalesIsCaught) {
  expect_caught("full.expect_words();", "", "not ordered after the cp.async write");
}

TEST_F(PlantedFault, AWrongDescriptorIsCaught) {
  expect_caught("8 * 128 / kUnit", "4 * 128 / kUnit", "an error of");
  expect_caught("kSwizzle128 = u64{1}", "kSwizzle128 = u64{2}", "an error of");
}

TEST_F(PlantedFault, AWrongSetmaxnregIsCaught) {
  expect_caught("aligned.u32 232", "aligned.u32 240", "deadlock.*more registers");
  expect_caught("aligned.u32 40", "aligned.u32 48", "deadlock.*more registers");
}

class PlantedSm120Fault : public AlteredGemm {
 protected:
  PlantedSm120Fault()
      : AlteredGemm("sm_120a", "a=nvfp4:swizzled b=nvfp4:swizzled variant=swap-16x64") {
    shape = "n=256 k=4608";
    m = 16;
  }
};

TEST_F(PlantedSm120Fault, AHarmlessChangePasses) {
  expect_harmless("fence_for_tma();\n    release(", "__syncwarp(); fence_for_tma(); release(");
}

TEST_F(PlantedSm120Fault, AMissingProxyFenceBeforeTheReleaseIsCaught) {
  expect_caught("fence_for_tma();\n    release(", "release(",
                "TMA write has no fence.proxy.async after the read");
}

TEST_F(PlantedSm120Fault, AMissingSyncwarpBeforeTheReleaseIsCaught) {
  expect_caught("empty) {\n  __syncwarp();", "empty) {", "TMA write is not ordered after the read");
}

TEST_F(PlantedSm120Fault, AMissingWaitForAFreeStageIsCaught) {
  expect_caught("shared.empty[stage].wait(lap ^ 1);", "", "a race|an arrival too many");
}

TEST_F(PlantedSm120Fault, AStageThatIsReleasedTooSoonIsCaught) {
  expect_caught("init(kWarps * kTilesInPair)", "init(kWarps - 1)", "TMA write is not ordered");
}

TEST_F(PlantedSm120Fault, AWrongByteCountForTheScalesIsCaught) {
  expect_caught("full.expect(", "full.expect(16 + ", "lacks 0 arrivals and 32 bytes");
}

TEST_F(PlantedSm120Fault, AWrongSwizzleIsCaught) {
  expect_caught("(byte ^ row /", "(byte ^ (row + 1) /", "an error of");
}

class PlantedPortableFault : public AlteredGemm {
 protected:
  PlantedPortableFault() : AlteredGemm("sm_80", "a=bf16 b=e4m3:128x128 variant=split-16x64") {
    shape = "n=64 k=1024";
    m = 16;
  }
};

// Both the copies and the loads take their places from this.
TEST_F(PlantedPortableFault, AHarmlessChangePasses) {
  expect_harmless("(byte ^ turn * kPart)", "byte");
}

TEST_F(PlantedPortableFault, ASwizzleOnOneSideOnlyIsCaught) {
  expect_caught("place(first_row(), across())", "first_row() * kRowBytes + across()",
                "an error of");
}

TEST_F(PlantedPortableFault, AShortWaitIsCaught) {
  expect_caught("wait_for_copies<kStages - 2>", "wait_for_copies<kStages - 1>",
                "read is not ordered after the cp.async write");
}

TEST_F(PlantedPortableFault, AMissingBarrierIsCaught) {
  expect_caught("refilled.\n      __syncthreads();", "", "a race");
  shape = "n=64 k=128";  // The last step is in the first stage, which the accumulators overwrite.
  expect_caught("__syncthreads();\n    Accumulators&", "Accumulators&", "a race");
  expect_caught("store(accumulators);\n    __syncthreads();", "store(accumulators);", "a race");
}

}  // namespace
}  // namespace blockjit::test
