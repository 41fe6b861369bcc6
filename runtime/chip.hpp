#pragma once

#include "runtime/cpu/host.hpp"
#include "runtime/cuda/gpu.hpp"

namespace blockjit {

/// What a plan for one of this machine's devices may depend on, besides its target.
inline Chip chip_of(Device device, Target target) {
  return device.is_cuda() ? Chip{.sms = cuda::find_gpu(device).sm_count} : host_chip(target);
}

}  // namespace blockjit
