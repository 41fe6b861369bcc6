#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include <blockjit/operand.hpp>

namespace blockjit::measure {

/// The layout of a dense matrix followed by its scales, and seeded bell-shaped data to fill it.
struct RandomMatrix {
  Format format;
  std::int64_t rows = 0;
  std::int64_t cols = 0;
  bool scales_only = false;

  [[nodiscard]] std::size_t bytes() const;
  /// The values, scales included, have a standard deviation of about `deviation`.
  void fill(std::span<std::byte> memory, double deviation, std::uint64_t seed) const;
  [[nodiscard]] Operand view(std::span<std::byte> memory, Device device = Device::cpu()) const;

 private:
  [[nodiscard]] std::size_t scales_offset() const;
};

}  // namespace blockjit::measure
