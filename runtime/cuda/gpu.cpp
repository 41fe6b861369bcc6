#include "runtime/cuda/gpu.hpp"

#include <array>

#include "codegen/fail.hpp"
#include "codegen/target_table.hpp"
#include "runtime/cuda/driver.hpp"

namespace blockjit::cuda {

int gpu_count() {
  int count = 0;
  BLOCKJIT_CUDA_CALL(cuDeviceGetCount, &count);
  return count;
}

Gpu find_gpu(Device device) {
  if (const int count = gpu_count(); device.index() < 0 || device.index() >= count) {
    fail(ErrorCode::invalid_argument,
         "the device is {}, but the last that the driver shows is cuda:{}. Check "
         "CUDA_VISIBLE_DEVICES",
         to_string(device), count - 1);
  }
  CUdevice handle = 0;
  BLOCKJIT_CUDA_CALL(cuDeviceGet, &handle, device.index());
  const auto attribute = [&](CUdevice_attribute which) {
    int value = 0;
    BLOCKJIT_CUDA_CALL(cuDeviceGetAttribute, &value, which, handle);
    return value;
  };
  std::array<char, 256> name{};
  BLOCKJIT_CUDA_CALL(cuDeviceGetName, name.data(), name.size() - 1, handle);
  Gpu gpu{.device = device,
          .name = name.data(),
          .sm = 10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
          .sm_count = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)};
  BLOCKJIT_CUDA_CALL(cuDriverGetVersion, &gpu.driver);
  return gpu;
}

Target Gpu::target() const {
  if (const std::optional<Target> found = target_of_sm(sm)) return *found;
  fail(ErrorCode::unsupported,
       "{} is {}, which is sm_{}, but sm_80 or newer is needed. Use the CPU", to_string(device),
       name, sm);
}

}  // namespace blockjit::cuda
