// Runs one FP8 GEMM on a GPU.
//
// An engine has its own allocator and streams. So that this builds with no CUDA toolkit, it borrows
// a few functions from the driver instead, and leaves freeing to the end of the process.

#include <dlfcn.h>

#include <cstdint>
#include <iostream>
#include <vector>

#include <blockjit/blockjit.hpp>

namespace bj = blockjit;

template <typename... Args>
void driver(const std::string& name, Args... args) {
  void* const function = dlsym(dlopen("libcuda.so.1", RTLD_NOW), name.c_str());
  if (reinterpret_cast<int (*)(Args...)>(function)(args...) != 0) {
    throw std::runtime_error(name + " failed");
  }
}

void* allocate(std::size_t bytes) {
  void* memory = nullptr;
  driver("cuMemAlloc_v2", &memory, bytes);
  return memory;
}

template <typename T>
bj::TensorView filled(T value, bj::DType type, std::int64_t rows, std::int64_t cols) {
  const std::vector<T> host(rows * cols, value);
  void* const memory = allocate(host.size() * sizeof(T));
  driver("cuMemcpyHtoD_v2", memory, host.data(), host.size() * sizeof(T));
  return bj::TensorView(memory, type, {rows, cols}).on(bj::Device::cuda(0));
}

int main() try {
  bj::Runtime runtime;
  const bj::GemmKernel gemm = runtime.compile(bj::GemmSpec{.m = {1, 16},
                                                           .n = 256,
                                                           .k = 2048,
                                                           .a = bj::bf16,
                                                           .b = bj::fp8_block(128, 128),
                                                           .out = bj::f32},
                                              bj::Device::cuda(0));

  void* context = nullptr;
  driver("cuDevicePrimaryCtxRetain", &context, 0);
  driver("cuCtxSetCurrent", context);
  const bj::TensorView x = filled<std::uint16_t>(0x3F80, bj::bf16, 4, 2048);     // Ones.
  const bj::TensorView codes = filled<std::uint8_t>(0x38, bj::e4m3, 256, 2048);  // Ones.
  const bj::TensorView scales = filled(2.0F, bj::f32, 2, 16);
  const bj::TensorView y = filled(0.0F, bj::f32, 4, 256);
  const std::size_t bytes = gemm.workspace_bytes(16);

  gemm({.a = x,
        .b = {codes, scales},
        .out = y,
        .workspace = {allocate(bytes), bytes, gemm.device()},
        .stream = nullptr});

  float first = 0;
  driver("cuMemcpyDtoH_v2", &first, y.data(), sizeof first);
  std::cout << "y[0] = " << first << " on " << gemm.target().name() << '\n';
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
