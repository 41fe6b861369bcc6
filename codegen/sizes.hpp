#pragma once

#include <cstdint>

#include <blockjit/format.hpp>

namespace blockjit {

/// The largest dimensions of any op. They keep every byte offset far inside 64 bits.
inline constexpr std::int64_t kMaxRows = (std::int64_t{1} << 31) - 1;
inline constexpr std::int64_t kMaxK = std::int64_t{1} << 24;

/// For a value of zero or more. It does not overflow for a divisor of `Format::kWhole`.
constexpr std::int64_t ceil_div(std::int64_t value, std::int64_t divisor) {
  return value == 0 ? 0 : (value - 1) / divisor + 1;
}

constexpr std::int64_t round_up(std::int64_t value, std::int64_t multiple) {
  return ceil_div(value, multiple) * multiple;
}

constexpr bool is_float(DType type) { return type == f32 || type == f16 || type == bf16; }

/// The bytes of one element, or for E2M1 of the pair that shares a byte.
constexpr int byte_size(DType type) {
  if (type == f32) return 4;
  return is_float(type) ? 2 : 1;
}

/// The bytes of `count` consecutive elements.
constexpr std::int64_t bytes_of(DType type, std::int64_t count) {
  return type == e2m1 ? ceil_div(count, 2) : count * byte_size(type);
}

/// Whether a format has one f32 scale for the whole tensor, besides those of its blocks.
constexpr bool has_global_scale(const Format& format) {
  return format.with_layout(ScaleLayout::rowmajor) == nvfp4;
}

/// The scales of one matrix.
struct ScaleGrid {
  std::int64_t rows = 0;
  std::int64_t cols = 0;
  /// The rows of one tile of a swizzled layout, or 0 for a layout that has strides.
  std::int64_t tile_rows = 0;

  constexpr ScaleGrid(const Format& format, std::int64_t matrix_rows, std::int64_t matrix_cols)
      : rows(ceil_div(matrix_rows, format.block_rows())),
        cols(ceil_div(matrix_cols, format.block_cols())) {
    if (format.layout() == ScaleLayout::swizzled) tile_rows = 128;
    if (format.layout() == ScaleLayout::swizzled8x4) tile_rows = 8;
  }

  [[nodiscard]] constexpr bool swizzled() const { return tile_rows != 0; }
  [[nodiscard]] constexpr std::int64_t padded_cols() const { return round_up(cols, 4); }

  /// Where the scale of block (r, c) lies in a swizzled layout.
  [[nodiscard]] constexpr std::int64_t swizzled_offset(std::int64_t r, std::int64_t c) const {
    const std::int64_t in_tile = tile_rows == 8 ? r % 8 * 4 : r % 32 * 16 + r % 128 / 32 * 4;
    return (r / tile_rows * padded_cols() + c / 4 * 4) * tile_rows + in_tile + c % 4;
  }

  /// The scales in a dense buffer, padding included.
  [[nodiscard]] constexpr std::int64_t size() const {
    return swizzled() ? round_up(rows, tile_rows) * padded_cols() : rows * cols;
  }
};

}  // namespace blockjit
