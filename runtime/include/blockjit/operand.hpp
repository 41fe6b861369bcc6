#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include <blockjit/packed_weights.hpp>
#include <blockjit/tensor_view.hpp>

namespace blockjit {

/// A matrix and, if it is quantized, its scales. In a call, write a view, `{codes, scales}` or
/// `{packed, scales}`. An operand owns nothing, so keep the `PackedWeights` that you made it from.
class Operand {
 public:
  Operand() = default;
  Operand(const TensorView& values, const TensorView& scales = {})
      : values_(values), scales_(scales) {}
  Operand(const PackedWeights& packed, const TensorView& scales = {})
      : packed_(packed.bytes()), packed_device_(packed.device()), scales_(scales) {}

  /// The matrix's elements. The view is empty if they are packed.
  [[nodiscard]] const TensorView& values() const { return values_; }
  /// The packed bytes, if the operand was made from `PackedWeights`.
  [[nodiscard]] const std::optional<std::span<const std::byte>>& packed() const { return packed_; }
  /// The device that those bytes are on.
  [[nodiscard]] Device packed_device() const { return packed_device_; }
  [[nodiscard]] const TensorView& scales() const { return scales_; }

 private:
  TensorView values_;
  std::optional<std::span<const std::byte>> packed_;
  Device packed_device_ = Device::cpu();
  TensorView scales_;
};

}  // namespace blockjit
