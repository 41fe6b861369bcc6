#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

#include <blockjit/format.hpp>

namespace blockjit::checkpoint {

inline float widen_f16(std::uint32_t half) {
  const std::uint32_t shifted = (half & 0x7FFF) << 13;
  const auto finite = std::bit_cast<std::uint32_t>(std::bit_cast<float>(shifted) * 0x1p112F);
  const bool is_finite = (half & 0x7C00) != 0x7C00;
  return std::bit_cast<float>((half & 0x8000) << 16 | (is_finite ? finite : shifted | 0x7F800000));
}

/// Fills `to` from f32, f16 or bf16 at any alignment.
inline void widen(DType type, const std::byte* from, std::span<float> to) {
  if (type == f32) {
    std::memcpy(to.data(), from, to.size_bytes());
    return;
  }
  for (std::size_t i = 0; i < to.size(); ++i) {
    std::uint16_t half = 0;
    std::memcpy(&half, from + i * sizeof half, sizeof half);
    to[i] = type == f16 ? widen_f16(half) : std::bit_cast<float>(std::uint32_t{half} << 16);
  }
}

}  // namespace blockjit::checkpoint
