#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <utility>

namespace blockjit {

/// Weights' codes, rearranged by `Runtime::pack` for the CPU's kernels. Immutable and cheap to
/// copy. It owns its bytes unless the caller supplied them. They are not a storage format.
class PackedWeights {
 public:
  PackedWeights() = default;

  [[nodiscard]] std::span<const std::byte> bytes() const { return bytes_; }

 private:
  friend class Runtime;
  PackedWeights(std::span<const std::byte> bytes, std::shared_ptr<const void> owner)
      : bytes_(bytes), owner_(std::move(owner)) {}

  std::span<const std::byte> bytes_;
  std::shared_ptr<const void> owner_;
};

}  // namespace blockjit
