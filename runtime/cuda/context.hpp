#pragma once

#include <blockjit/device.hpp>

#include "runtime/cuda/driver.hpp"

namespace blockjit::cuda {

/// A share in a device's primary context, which is the one that the CUDA runtime and PyTorch use.
class PrimaryContext {
 public:
  explicit PrimaryContext(Device device) {
    BLOCKJIT_CUDA_CALL(cuDeviceGet, &device_, device.index());
    BLOCKJIT_CUDA_CALL(cuDevicePrimaryCtxRetain, &context_, device_);
  }
  PrimaryContext(const PrimaryContext&) = delete;
  PrimaryContext& operator=(const PrimaryContext&) = delete;
  ~PrimaryContext() { release_(device_); }

  [[nodiscard]] CUcontext get() const { return context_; }

 private:
  decltype(&cuDevicePrimaryCtxRelease) release_ = BLOCKJIT_DRIVER(cuDevicePrimaryCtxRelease);
  CUdevice device_ = 0;
  CUcontext context_ = nullptr;
};

/// Makes a context current for a scope, and then gives the thread back the one that it had.
class Current {
 public:
  explicit Current(const PrimaryContext& context) {
    CUcontext current = nullptr;
    BLOCKJIT_CUDA_CALL(cuCtxGetCurrent, &current);
    if (current == context.get()) return;
    pop_ = BLOCKJIT_DRIVER(cuCtxPopCurrent);
    BLOCKJIT_CUDA_CALL(cuCtxPushCurrent, context.get());
  }
  Current(const Current&) = delete;
  Current& operator=(const Current&) = delete;
  ~Current() {
    CUcontext popped = nullptr;
    if (pop_ != nullptr) pop_(&popped);
  }

 private:
  decltype(&cuCtxPopCurrent) pop_ = nullptr;
};

}  // namespace blockjit::cuda
