#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <utility>

#include <blockjit/device.hpp>
#include <blockjit/executor.hpp>

namespace blockjit {

/// The options of `Runtime::pack`.
struct PackOptions {
  /// Your own memory for the packed bytes, on the device that you pack for. It must have at least
  /// `Runtime::packed_bytes`, be aligned to 64 bytes, and outlive the result. By default, `pack`
  /// allocates.
  std::optional<std::span<std::byte>> memory{};
  /// The threads that do the packing. By default, it uses OpenMP.
  Executor* executor = nullptr;
};

/// Weights that `Runtime::pack` has rearranged for one device's kernels. The object is immutable,
/// so threads may share it, and it is cheap to copy. It owns its bytes unless you supplied the
/// memory. Do not save the bytes to disk, because another release refuses them.
class PackedWeights {
 public:
  /// Makes an empty object, to assign to later. Using it is an error.
  PackedWeights() = default;
  /// Wraps bytes that `pack` wrote, or a copy of them that is aligned to 64 bytes. It does not take
  /// ownership of them.
  explicit PackedWeights(std::span<const std::byte> bytes, Device device = Device::cpu())
      : bytes_(bytes), device_(device) {}

  /// The packed bytes, which are in the memory of `device()`.
  [[nodiscard]] std::span<const std::byte> bytes() const { return bytes_; }
  [[nodiscard]] Device device() const { return device_; }

 private:
  friend class Runtime;
  PackedWeights(std::span<const std::byte> bytes, Device device, std::shared_ptr<const void> owner)
      : bytes_(bytes), device_(device), owner_(std::move(owner)) {}

  std::span<const std::byte> bytes_;
  Device device_ = Device::cpu();
  std::shared_ptr<const void> owner_;
};

}  // namespace blockjit
