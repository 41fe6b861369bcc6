// The command's GPU side. These pass on the simulator and on any real card.

#include "tests/support/command.hpp"

namespace blockjit::test {
namespace {

using GpuCommand = Command;
using testing::HasSubstr;

const std::string kGemm = "'gemm n=24 k=1024 a=e4m3:1x128 b=e4m3:128x128 out=bf16'";
const std::string kCast = "'dequantize m=3 k=64 in=mxfp8 out=bf16'";
const std::string kNoNvrtc = "BLOCKJIT_NVRTC=$PWD/absent.so ";

TEST_F(GpuCommand, InfoListsEachGpuAndItsTargetRunsHere) {
  const json info = run_json("blockjit info");
  const json& gpu = info.at("devices").at(1);
  EXPECT_EQ(gpu.at("device"), "cuda:0");
  EXPECT_GT(gpu.at("sm_count"), 0);
  EXPECT_THAT(info.at("targets"),
              testing::Contains(json{{"name", gpu.at("target")}, {"runs_here", true}}));
  ASSERT_EQ(run("blockjit info"), 0) << err;
  EXPECT_THAT(out, HasSubstr("cuda:0: " + gpu.at("name").get<std::string>()));
}

TEST_F(GpuCommand, InfoSaysWhyThereIsNoGpuOrNvrtc) {
  const json info = run_json(kNoNvrtc + "CUDA_VISIBLE_DEVICES= CUDA_SIM_DEVICES= blockjit info");
  ASSERT_EQ(info.at("devices").size(), 2);
  EXPECT_TRUE(info.at("devices").at(1).contains("problem"));
  EXPECT_THAT(info.at("compilers").back().at("problem").get<std::string>(), HasSubstr("absent.so"));
}

TEST_F(GpuCommand, InspectShowsThePlanAndSourceWithoutNvrtc) {
  const std::string inspect = kNoNvrtc + "blockjit inspect --target sm_80 " + kGemm;
  const json plan = run_json(inspect + " --source").at(0);
  EXPECT_THAT(plan.at("unaligned").at("source").get<std::string>(), HasSubstr("__global__"));
  const json& stage = plan.at("buckets").at(0).at("stages").at("always").at(0);
  EXPECT_GT(stage.at("threads"), 0);
  EXPECT_GT(stage.at("shared_bytes"), 0);
  EXPECT_FALSE(run_json(inspect).at(0).at("unaligned").contains("code_bytes"));
  EXPECT_EQ(run(inspect + " --asm"), 1);
  EXPECT_THAT(err, HasSubstr("absent.so"));
}

TEST_F(GpuCommand, InspectPrintsPtx) {
  ASSERT_EQ(run("blockjit inspect --asm --target compute_80 " + kCast), 0) << err;
  EXPECT_THAT(out, HasSubstr(".entry dequantize"));
  EXPECT_EQ(out.find('\0'), std::string::npos);
}

TEST_F(GpuCommand, InspectGivesACubinToNvdisasmAndReportsItsFailure) {
  const std::filesystem::path program = folder.path() / "nvdisasm";
  std::ofstream(program) << "#!/bin/sh\nhead -c 4 \"$2\" >&2\nexit 3\n";
  permissions(program, std::filesystem::perms::owner_all);
  EXPECT_EQ(run("PATH=\"$PWD:$PATH\" blockjit inspect --asm --target sm_80 " + kCast), 1);
  EXPECT_THAT(err, testing::AllOf(HasSubstr("status 3"), HasSubstr("ELF")));
}

TEST_F(GpuCommand, CheckPassesEachOp) {
  const json rows = run_json("blockjit check --device cuda " + kGemm + " " + kCast +
                             " 'quantize m=5 k=64 in=bf16 out=nvfp4:swizzled'"
                             " 'relayout m=5 k=64 in=nvfp4 out=nvfp4:swizzled'");
  ASSERT_EQ(rows.size(), 4);
  for (const json& row : rows) EXPECT_EQ(row.at("passed"), true) << row;
}

TEST_F(GpuCommand, AGatedGemmIsPrewarmedWithNoGpuAndThenRunsWithNoCompiler) {
  const std::string spec =
      " 'gemm m=3 n=64 k=64 a=bf16 b=mxfp4 out=nvfp4:swizzled bias=f32 gate=silu'";
  const std::string target = run_json("blockjit info").at("devices").at(1).at("target");
  const json plan = run_json(kNoNvrtc + "blockjit inspect --target " + target + spec).at(0);
  EXPECT_EQ(plan.at("buckets").at(0).at("stages").at("always").size(), 1);
  EXPECT_EQ(plan.at("parts").size(), 1);
  ASSERT_EQ(
      run("CUDA_VISIBLE_DEVICES= CUDA_SIM_DEVICES= blockjit prewarm --target " + target + spec), 0)
      << err;
  EXPECT_EQ(run_json(kNoNvrtc + "blockjit check --device cuda" + spec).at(0).at("passed"), true);
  EXPECT_GT(run_json(kNoNvrtc + "blockjit bench --device cuda" + spec).at(0).at("seconds"), 0);
}

TEST_F(GpuCommand, GroupsAreRefused) {
  EXPECT_NE(run("blockjit inspect --target sm_80 'gemm n=8 k=32 a=bf16 b=mxfp4 out=f32 gate=silu "
                "groups=2'"),
            0);
  EXPECT_THAT(err, HasSubstr("grouped GEMMs run only on CPUs"));
}

TEST_F(GpuCommand, AGpuThatIsNotThereIsBadUsage) {
  EXPECT_EQ(run("blockjit bench --device cuda:99 " + kCast), 2);
  EXPECT_THAT(err, HasSubstr("cuda:99"));
}

TEST_F(GpuCommand, BenchTimesAgainstACopyAndAccountsForEachPeer) {
  const json rows = run_json(
      "blockjit bench --device cuda 'gemm m=1 n=16 k=512 a=bf16 b=mxfp4 out=bf16' " + kCast);
  ASSERT_EQ(rows.size(), 2);
  for (const json& row : rows) {
    EXPECT_GT(row.at("seconds"), 0);
    EXPECT_GT(row.at("roofline"), 0);
    EXPECT_EQ(row.contains("warning"),
              row.at("gpu").get<std::string>().find("simulated") != std::string::npos);
  }
  for (const std::string peer : {"cublaslt_bf16", "cublaslt_fp8"}) {
    if (rows[0].at("peers").contains(peer)) {
      EXPECT_GT(rows[0]["peers"][peer].at("speedup"), 0);
    } else {
      EXPECT_THAT(err, HasSubstr(peer + " is left out"));
    }
  }
}

TEST_F(GpuCommand, StartupIsTimedWithNoDevice) {
  const json row =
      run_json("CUDA_VISIBLE_DEVICES= CUDA_SIM_DEVICES= blockjit bench --startup --target sm_80 " +
               kCast)
          .at(0);
  EXPECT_EQ(row.at("target"), "sm_80");
  EXPECT_GT(row.at("compile_seconds"), row.at("hit_seconds"));
  EXPECT_EQ(run("blockjit bench --target sm_80 " + kCast), 2);
  EXPECT_EQ(run("blockjit bench --startup --nvcc " + kCast), 2);
}

TEST_F(GpuCommand, PrewarmCountsEachVariantAndEachFailedSpecOnce) {
  const std::string prewarm = "blockjit prewarm --jobs 2 --target sm_80 " + kCast;
  EXPECT_EQ(run(kNoNvrtc + prewarm), 1);
  EXPECT_THAT(out, HasSubstr("0 compiled, 0 cached, 1 failed"));
  ASSERT_EQ(run(prewarm), 0) << err;
  EXPECT_THAT(out, HasSubstr("2 compiled, 0 cached"));
  ASSERT_EQ(run(prewarm), 0) << err;
  EXPECT_THAT(out, HasSubstr("0 compiled, 2 cached"));
}

}  // namespace
}  // namespace blockjit::test
