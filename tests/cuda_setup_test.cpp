// What happens on machines that lack part of CUDA, or have the wrong version of it.

#include <dlfcn.h>
#include <fmt/format.h>

#include "codegen/cuda/nvrtc.hpp"
#include "tests/support/command.hpp"

namespace blockjit::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

const std::string kSpec = " 'dequantize m=3 k=64 in=mxfp4 out=f16'";
const std::string kCheck = "blockjit check --device cuda" + kSpec;
const std::string kSimulated = R"(LD_LIBRARY_PATH="$TEST_PROGRAMS/../cuda_sim" )";
const std::string kOldNvrtc = R"("$TEST_PROGRAMS/../lib/libold-nvrtc.so" )";

using CudaSetup = Command;

TEST_F(CudaSetup, WithNoDriverTheCpuAndPrewarmingStillWork) {
  if (::dlopen("libcuda.so.1", RTLD_LAZY) != nullptr) GTEST_SKIP() << "this machine has a driver";
  EXPECT_EQ(run(kCheck), 1);
  EXPECT_THAT(err, AllOf(HasSubstr("there is no NVIDIA driver"), HasSubstr("Install one")));
  EXPECT_EQ(run("blockjit check" + kSpec), 0) << err;
  EXPECT_EQ(run("blockjit prewarm --target sm_90a" + kSpec), 0) << err;
}

TEST_F(CudaSetup, TheExampleRunsThroughTheSharedLibrary) {
  ASSERT_EQ(run(kSimulated + "CUDA_SIM_DEVICES=90 gpu_gemm"), 0) << err;
  EXPECT_EQ(out, "y[0] = 4096 on sm_90a\n");
}

TEST_F(CudaSetup, NoCardOrAnOldOneIsNamed) {
  EXPECT_EQ(run(kSimulated + "CUDA_SIM_DEVICES= " + kCheck), 1);
  EXPECT_THAT(err, AllOf(HasSubstr("CUDA_ERROR_NO_DEVICE"), HasSubstr("nvidia-smi")));
  EXPECT_EQ(run(kSimulated + "CUDA_SIM_DEVICES=75 " + kCheck), 1);
  EXPECT_THAT(err, HasSubstr("which is sm_75, but sm_80 or newer is needed"));
}

TEST_F(CudaSetup, EachCardGetsItsTargetAndAnUnlistedOneGetsPtx) {
  for (const auto& [sm, target] : {std::pair{"80", "sm_80"},
                                   {"86", "sm_86"},
                                   {"87", "compute_80"},
                                   {"89", "sm_89"},
                                   {"90", "sm_90a"},
                                   {"100", "sm_100a"},
                                   {"103", "sm_103a"},
                                   {"110", "compute_80"},
                                   {"120", "sm_120a"},
                                   {"121", "sm_121a"}}) {
    const json rows =
        run_json(fmt::format("{} CUDA_SIM_DEVICES={} {} 'quantize m=3 k=64 in=bf16 out=nvfp4' "
                             "'gemm m=3 n=9 k=64 a=e4m3:row b=mxfp8 out=f32'",
                             kSimulated, sm, kCheck));
    EXPECT_EQ(rows.at(2).at("target"), target);
  }
}

TEST_F(CudaSetup, AMissingOrOldNvrtcIsNamedWithTheRemedy) {
  const std::string prewarm = "blockjit prewarm --target sm_120a" + kSpec;
  EXPECT_EQ(run("BLOCKJIT_NVRTC=/absent/libnvrtc.so " + prewarm), 1);
  EXPECT_THAT(err, AllOf(HasSubstr("/absent/libnvrtc.so"), HasSubstr("pip's nvidia-cuda-nvrtc")));
  EXPECT_EQ(run("BLOCKJIT_NVRTC=libm.so.6 " + prewarm), 1);
  EXPECT_THAT(err, HasSubstr("libm.so.6 is not NVRTC"));
  EXPECT_EQ(run("BLOCKJIT_NVRTC=" + kOldNvrtc + prewarm), 1);
  EXPECT_THAT(err,
              AllOf(HasSubstr("sm_120a needs NVRTC 12.8 or newer"), HasSubstr("is NVRTC 12.6")));
}

TEST_F(CudaSetup, NvrtcIsFoundInAToolkitACondaEnvironmentOrAWheel) {
  for (const auto& [variable, folder_name] :
       {std::pair{"CUDA_HOME", "toolkit/lib64"},
        {"CONDA_PREFIX", "conda/lib"},
        {"CUDA_PATH", "system/lib/python3.11/dist-packages/nvidia/cu13/lib"},
        {"VIRTUAL_ENV", "venv/lib/python3.12/site-packages/nvidia/cuda_nvrtc/lib"}}) {
    const std::string lib = folder_name;
    ASSERT_EQ(run(fmt::format("mkdir -p {0} && cp {1} {0}/libnvrtc.so.12", lib, kOldNvrtc)), 0);
    ASSERT_EQ(run(fmt::format(
                  R"(env -u CUDA_HOME -u CUDA_PATH -u VIRTUAL_ENV {}="$PWD/{}" blockjit info)",
                  variable, lib.substr(0, lib.find('/')))),
              0);
    EXPECT_THAT(out, HasSubstr("NVRTC 12.6")) << lib;
  }
}

TEST_F(CudaSetup, TheSearchPassesOverAnNvrtcThatTheCardOrTheDriverCannotUse) {
  ASSERT_EQ(run("mkdir -p old/lib && cp " + kOldNvrtc + "old/lib/libnvrtc.so.12"), 0);
  EXPECT_EQ(run("CUDA_HOME=$PWD/old blockjit prewarm --target sm_120a" + kSpec), 0) << err;

  ASSERT_EQ(run("mkdir -p new/lib && ln -s '" BLOCKJIT_NVRTC_LIBRARY "' new/lib/libnvrtc.so.13"),
            0);
  // The stand-in cannot compile, which shows that it was the one taken.
  EXPECT_EQ(
      run(kSimulated + "CUDA_SIM_DRIVER=12060 CUDA_HOME=$PWD/new CUDA_PATH=$PWD/old " + kCheck), 1);
  EXPECT_THAT(err, HasSubstr("old/lib/libnvrtc.so.12 is not NVRTC"));
}

TEST_F(CudaSetup, ADriverTooOldForTheKernelNamesBothVersions) {
  const std::string old_driver = kSimulated + "CUDA_SIM_DRIVER=11080 ";
  const auto names_both =
      AllOf(HasSubstr("is from " + cuda::compiler_name({})), HasSubstr("this one is for CUDA 11.8"),
            HasSubstr("BLOCKJIT_NVRTC"));
  EXPECT_EQ(run(old_driver + kCheck), 1);
  EXPECT_THAT(err, names_both);
  ASSERT_EQ(run("blockjit prewarm --target sm_80" + kSpec), 0);
  for (const char* deployed : {"BLOCKJIT_JIT=off ", "BLOCKJIT_NVRTC=/absent.so "}) {
    EXPECT_EQ(run(fmt::format("{}{}{}", old_driver, deployed, kCheck)), 1);
    EXPECT_THAT(err, names_both);
  }
}

TEST(Nvrtc, ACompileErrorCarriesTheLog) {
  EXPECT_TRUE(fails_with(ErrorCode::system, "identifier \"nonsense\" is undefined", [] {
    return cuda::compile("__global__ void kernel() { nonsense; }", Target("sm_80"), {});
  }));
}

}  // namespace
}  // namespace blockjit::test
