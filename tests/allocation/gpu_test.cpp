#include <cuda.h>
#include <gtest/gtest.h>

#include <bit>
#include <cstdlib>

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

  CUcontext context = nullptr;
  ASSERT_EQ(cuDevicePrimaryCtxRetain(&context, 0), CUDA_SUCCESS);
  ASSERT_EQ(cuCtxPushCurrent(context), CUDA_SUCCESS);
  constexpr std::size_t kBytes = 1 << 14;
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

  const int before = allocations();
  for (const GemmKernel& kernel : kernels) kernel(args);
  gated(gated_args);
  EXPECT_EQ(allocations() - before, 0);
  EXPECT_THROW(kernels[0]({}), Error);
  EXPECT_GT(allocations() - before, 0) << "an error's text shows that the counter sees the library";
  EXPECT_EQ(cuCtxSynchronize(), CUDA_SUCCESS);
}

}  // namespace
}  // namespace blockjit::test
