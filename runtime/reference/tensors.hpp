#pragma once

#include <blockjit/tensor_view.hpp>

#include "runtime/reference/elements.hpp"
#include "runtime/reference/scale_grid.hpp"

/// How the references of the ops read and write their tensors. Offsets count elements.
namespace blockjit::reference {

inline std::uint32_t bits_at(const TensorView& view, std::int64_t offset) {
  return load_bits(view.dtype(), view.data(), offset);
}

/// Every type's values are exact in f32.
inline float value_at(const TensorView& view, std::int64_t offset) {
  return static_cast<float>(decode(view.dtype(), bits_at(view, offset)));
}

inline void put(const TensorView& view, std::int64_t offset, std::uint32_t bits) {
  store_bits(view.dtype(), const_cast<void*>(view.data()), offset, bits);
}

inline std::int64_t offset_of(const TensorView& matrix, std::int64_t row, std::int64_t col) {
  return row * matrix.strides()[0] + col * matrix.strides()[1];
}

inline void zero_padding(const Grid& grid, std::int64_t m, std::int64_t matrices) {
  if (!grid.swizzled()) return;
  for (std::int64_t i = 0; i < matrices * grid.padded_size(m); ++i) put(grid.scales, i, 0);
}

/// Calls `visit(row, col)` for each element of block (r, c).
template <typename Visit>
void each_element(const Format& format, const Dims& shape, std::int64_t r, std::int64_t c,
                  const Visit& visit) {
  const std::int64_t top = r * format.block_rows();
  const std::int64_t left = c * format.block_cols();
  for (std::int64_t row = top; row < shape[0] && row - top < format.block_rows(); ++row) {
    for (std::int64_t col = left; col < shape[1] && col - left < format.block_cols(); ++col) {
      visit(row, col);
    }
  }
}

}  // namespace blockjit::reference
