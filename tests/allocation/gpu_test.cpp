#include <cuda.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <bit>
#include <cstdlib>
#include <fstream>

#include <blockjit/blockjit.hpp>

#include "tests/allocation/counter.hpp"

namespace blockjit::test {
namespace {

TEST(Allocation, EvenTheFirstCallOfANativeGpuKernelMakesNone) {
  ::setenv("CUDA_SIM_DEVICES", "90", 1);
  const Device gpu = Device::cuda();
  Runtime runtime({.cache_dir = "", .jit = true});
  GemmSpec spec{.n = 64, .k = 256, .a = fp8_block(1, 128), .b = fp8_block(128, 128)};
  std::vector<GemmKernel> kernels;
  for (const char* variant : {"tma-64x64", "swap-8x64-k2"}) {
    spec.variant = variant;
    kernels.push_back(runtime.compile(spec, gpu));
  }

  spec.gate = Gate::silu;
  const GemmKernel gated = runtime.compile(spec, gpu);

  spec.variant = "";
  spec.groups = 2;
  spec.m = 5;
  const GemmKernel grouped = runtime.compile(spec, gpu);
  const ExpertsKernel experts = runtime.compile(
      ExpertsSpec{.m = 5, .count = 2, .top_k = 1, .hidden = 64, .inner = 32, .b = f32}, gpu);

  CUcontext context = nullptr;
  ASSERT_EQ(cuDevicePrimaryCtxRetain(&context, 0), CUDA_SUCCESS);
  ASSERT_EQ(cuCtxPushCurrent(context), CUDA_SUCCESS);
  constexpr std::size_t kBytes = 1 << 15;
  const auto memory = [] {
    CUdeviceptr address = 0;
    EXPECT_EQ(cuMemAlloc(&address, kBytes), CUDA_SUCCESS);
    return std::bit_cast<void*>(address);
  };
  const auto view = [&](DType type, Dims shape) {
    return TensorView(memory(), type, shape).on(gpu);
  };
  const GemmArgs args{.a = {view(e4m3, {5, 256}), view(f32, {5, 2})},
                      .b = {view(e4m3, {64, 256}), view(f32, {1, 2})},
                      .out = view(f32, {5, 64}),
                      .workspace = {memory(), kBytes, gpu}};
  GemmArgs gated_args = args;
  gated_args.out = view(f32, {5, 32});

  GemmArgs grouped_args = gated_args;
  grouped_args.b = {view(e4m3, {2, 64, 256}), view(f32, {2, 1, 2})};
  grouped_args.group_starts = grouped_args.group_counts = view(int32, {2});
  const ExpertsArgs layer{.in = view(f32, {5, 64}),
                          .ids = view(int64, {5, 1}),
                          .weights = view(f32, {5, 1}),
                          .gate_up = view(f32, {2, 64, 64}),
                          .down = view(f32, {2, 64, 32}),
                          .out = view(f32, {5, 64}),
                          .workspace = args.workspace};

  const int before = allocations();
  for (const GemmKernel& kernel : kernels) kernel(args);
  gated(gated_args);
  grouped(grouped_args);
  experts(layer);
  EXPECT_EQ(allocations() - before, 0);
  EXPECT_THROW(kernels[0]({}), Error);
  EXPECT_GT(allocations() - before, 0) << "an error's text shows that the counter sees the library";
  EXPECT_EQ(cuCtxSynchronize(), CUDA_SUCCESS);
}

TEST(Allocation, EvenTheFirstCallOfACudaTemplateMakesNone) {
  ::setenv("CUDA_SIM_DEVICES", "90", 1);
  const Device gpu = Device::cuda();
  const std::string path = testing::TempDir() + "fill-" + std::to_string(::getpid()) + ".cu";
  std::ofstream(path) << R"(
#pragma blockjit entry fill
#pragma blockjit output f32 y[M, 32]
#pragma blockjit scalar float value
#pragma blockjit grid M
#pragma blockjit threads 32
extern "C" __global__ void fill(Args args) { args.y.row(blockIdx.x)[threadIdx.x] = args.value; }
)";
  Runtime runtime({.cache_dir = "", .jit = true});
  const Template source(path);
  std::filesystem::remove(path);
  const TemplateKernel fill = runtime.compile(TemplateSpec{.source = source}, gpu);

  CUcontext context = nullptr;
  ASSERT_EQ(cuDevicePrimaryCtxRetain(&context, 0), CUDA_SUCCESS);
  ASSERT_EQ(cuCtxPushCurrent(context), CUDA_SUCCESS);
  CUdeviceptr address = 0;
  ASSERT_EQ(cuMemAlloc(&address, sizeof(float) * 2 * 32), CUDA_SUCCESS);
  const TensorView y = TensorView(std::bit_cast<void*>(address), f32, {2, 32}).on(gpu);

  const int before = allocations();
  fill({{"y", y}, {"value", 1.5}});
  fill({{"y", y}, {"value", 2.5}}, {.grid = {1}, .threads = {16}, .shared_bytes = 64});
  EXPECT_EQ(allocations() - before, 0);
  EXPECT_EQ(cuCtxSynchronize(), CUDA_SUCCESS);
}

}  // namespace
}  // namespace blockjit::test
