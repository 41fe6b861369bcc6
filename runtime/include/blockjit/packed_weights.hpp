#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <utility>

#include <blockjit/executor.hpp>

namespace blockjit {

struct PackOptions {
  /// Where to put the bytes. It must hold `Runtime::packed_bytes`, start on a multiple of 64 and
  /// outlive the result.
  std::optional<std::span<std::byte>> memory{};
  /// Without it, packing uses OpenMP.
  Executor* executor = nullptr;
};

/// Weights' codes, rearranged by `Runtime::pack` for the CPU's kernels. Immutable, so threads
/// may share it, and cheap to copy. It owns its bytes unless the caller supplied them. They are not
/// a storage format.
class PackedWeights {
 public:
  /// Empty. Using it is an error.
  PackedWeights() = default;
  /// Bytes that `pack` wrote, or a copy that starts on a multiple of 64. It does not own them.
  explicit PackedWeights(std::span<const std::byte> bytes) : bytes_(bytes) {}

  [[nodiscard]] std::span<const std::byte> bytes() const { return bytes_; }

 private:
  friend class Runtime;
  PackedWeights(std::span<const std::byte> bytes, std::shared_ptr<const void> owner)
      : bytes_(bytes), owner_(std::move(owner)) {}

  std::span<const std::byte> bytes_;
  std::shared_ptr<const void> owner_;
};

}  // namespace blockjit
