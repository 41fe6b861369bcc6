// Reading and writing a grid of scales, in any layout. (r, c) is a place in the grid.
#pragma once

#include "templates/common/scale_layout.hpp"
#include "templates/cpu/segments.hpp"

namespace blockjit::cpu {

inline Size padded_scale_cols(const Format& format) {
  return round_up<Size>(format.scale_cols, kSwizzleCols);
}

inline char* scale_address(const Format& format, const RawMatrix& scales, Size r, Size c) {
  if (format.swizzle_rows == 0) return scales.at(r, c);
  const Size index = swizzled_index(r, c, format.swizzle_rows, padded_scale_cols(format));
  return scales.bytes() + bytes_of(format.scale, index);
}

enum class Move { to_buffer, to_grid };

/// Copies `count` scales of one row, from (r, c) on, between the grid and a dense buffer.
template <Move kMove>
void move_scales(const Format& format, const RawMatrix& scales, Size r, Size c, Size count,
                 char* buffer) {
  const Size size = item_bytes(format.scale);
  char* const first = scale_address(format, scales, r, c);
  if (format.swizzle_rows == 0) {
    if constexpr (kMove == Move::to_grid) {
      copy_elements(format.scale, first, scales.col_stride, buffer, size, count);
    } else {
      copy_elements(format.scale, buffer, size, first, scales.col_stride, count);
    }
    return;
  }

  const auto move = [](char* in_grid, char* in_buffer, Size bytes) {
    kMove == Move::to_grid ? copy_constant(in_grid, in_buffer, bytes)
                           : copy_constant(in_buffer, in_grid, bytes);
  };
  // A tile's part of the row is contiguous. What does not start a tile, or fill one, goes singly.
  const Size tiles = c % kSwizzleCols == 0 ? count / kSwizzleCols : 0;
  const Size part = kSwizzleCols * size;
#pragma unroll 4
  for (Size tile = 0; tile < tiles; ++tile) {
    move(first + tile * part * format.swizzle_rows, buffer + tile * part, part);
  }
  for (Size i = tiles * kSwizzleCols; i < count; ++i) {
    move(scale_address(format, scales, r, c + i), buffer + i * size, size);
  }
}

/// Zeroes each swizzled tile that holds padding. A later stage writes the real scales in it.
inline void clear_padding(const Format& format, const RawMatrix& scales, Size matrix_rows) {
  if (format.swizzle_rows == 0) return;
  const Size rows = ceil_div(matrix_rows, format.block_rows);
  for (Size r = 0; r < rows; r += format.swizzle_rows) {
    const bool has_spare_rows = r + format.swizzle_rows > rows;
    const Size c = has_spare_rows ? 0 : format.scale_cols / kSwizzleCols * kSwizzleCols;
    zero_bytes(scale_address(format, scales, r, c),
               bytes_of(format.scale, (padded_scale_cols(format) - c) * format.swizzle_rows));
  }
}

}  // namespace blockjit::cpu
