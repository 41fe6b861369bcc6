#pragma once

#include <cstdint>

#include <blockjit/format.hpp>

#include "templates/common/scale_layout.hpp"

namespace blockjit {

/// The largest dimensions of any op. They keep every byte offset far inside 64 bits.
inline constexpr std::int64_t kMaxRows = (std::int64_t{1} << 31) - 1;
inline constexpr std::int64_t kMaxK = std::int64_t{1} << 24;
/// The most groups or experts, and the most experts for one token.
inline constexpr std::int64_t kMaxGroups = 65536;
inline constexpr std::int64_t kMaxTopK = 256;

/// For a value of zero or more. It does not overflow for a divisor of `Format::kWhole`.
constexpr std::int64_t ceil_div(std::int64_t value, std::int64_t divisor) {
  return value == 0 ? 0 : (value - 1) / divisor + 1;
}

constexpr std::int64_t round_up(std::int64_t value, std::int64_t multiple) {
  return ceil_div(value, multiple) * multiple;
}

/// False for a value that is no `DType`, so that a caller's own error can name the argument.
constexpr bool has_role(DType type, DTypeTraits::Role role) {
  return static_cast<std::size_t>(type) < kDTypes.size() && traits(type).role == role;
}

constexpr bool is_float(DType type) { return has_role(type, DTypeTraits::Role::plain); }
constexpr bool is_code(DType type) { return has_role(type, DTypeTraits::Role::code); }
constexpr bool is_index(DType type) { return has_role(type, DTypeTraits::Role::index); }
/// FP8 or int8. Its blocks may have any shape.
constexpr bool is_byte_code(DType type) { return is_code(type) && traits(type).bits == 8; }
constexpr bool is_int8(DType type) { return is_byte_code(type) && traits(type).exponent_bits == 0; }
constexpr bool is_fp8(DType type) { return is_byte_code(type) && !is_int8(type); }
/// A code that shares its byte with its neighbour. It comes only in the standard formats' blocks.
constexpr bool is_fp4(DType type) { return is_code(type) && traits(type).bits == 4; }

/// The bytes of `count` consecutive elements.
constexpr std::int64_t bytes_of(DType type, std::int64_t count) {
  const int bits = traits(type).bits;
  return bits == 4 ? ceil_div(count, 2) : count * (bits / 8);
}

/// The bytes of one element, or for FP4 of the pair that shares a byte.
constexpr int byte_size(DType type) { return (traits(type).bits + 7) / 8; }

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
  [[nodiscard]] constexpr std::int64_t padded_cols() const {
    return round_up(cols, common::kSwizzleCols);
  }

  /// Where the scale of block (r, c) lies in a swizzled layout.
  [[nodiscard]] constexpr std::int64_t swizzled_offset(std::int64_t r, std::int64_t c) const {
    return static_cast<std::int64_t>(common::swizzled_index(r, c, tile_rows, padded_cols()));
  }

  /// The scales in a dense buffer, padding included.
  [[nodiscard]] constexpr std::int64_t size() const {
    return swizzled() ? round_up(rows, tile_rows) * padded_cols() : rows * cols;
  }
};

}  // namespace blockjit
