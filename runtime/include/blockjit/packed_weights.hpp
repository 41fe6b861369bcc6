#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <utility>

#include <blockjit/device.hpp>
#include <blockjit/executor.hpp>

namespace blockjit {

struct PackOptions {
  /// Where to put the bytes, on the device that they are packed for. It must hold
  /// `Runtime::packed_bytes`, start on a multiple of 64 and outlive the result.
  std::optional<std::span<std::byte>> memory{};
  /// Without it, packing uses OpenMP.
  Executor* executor = nullptr;
};

/// Weights' codes, rearranged by `Runtime::pack` for one device's kernels. Immutable, so threads
/// may share it, and cheap to copy. It owns its bytes unless the caller supplied them. They are not
/// a storage format.
class PackedWeights {
 public:
  /// Empty. Using it is an error.
  PackedWeights() = default;
  /// Bytes that `pack` wrote, or a copy that starts on a multiple of 64. It does not own them.
  explicit PackedWeights(std::span<const std::byte> bytes, Device device = Device::cpu())
      : bytes_(bytes), device_(device) {}

  /// They are in the memory of `device()`.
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
