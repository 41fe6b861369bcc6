#pragma once

#include <memory>
#include <string>

#include <blockjit/device.hpp>

#include "runtime/base/loaded_variant.hpp"

/// What the rest of the runtime knows of CUDA. Each call opens the driver if it is the first, and
/// throws `unsupported` if there is none, or if the build has no CUDA back end.
namespace blockjit::cuda {

struct Gpu {
  Device device;
  std::string name;
  int sm = 0;  ///< The compute capability, such as 89.
  int sm_count = 0;
  int driver = 0;  ///< The newest CUDA that the driver runs, such as 12040.

  /// Throws `unsupported` for a card that is older than every target.
  [[nodiscard]] Target target() const;
};

int gpu_count();

/// It makes no context.
Gpu find_gpu(Device device);

/// Loads a binary into the device's primary context. Throws if the driver cannot.
std::shared_ptr<const LoadedVariant> load(const Gpu& gpu, const Variant& variant,
                                          const Binary& binary);

}  // namespace blockjit::cuda
