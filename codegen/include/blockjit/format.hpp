#pragma once

#include <cstdint>
#include <limits>
#include <string>
#include <string_view>

#include <blockjit/dtype.hpp>
#include <blockjit/export.hpp>

namespace blockjit {

/// How a grid of scales lies in memory. The two swizzled layouts store it in padded tiles, for
/// tensor cores. docs/formats.md gives the offsets.
enum class ScaleLayout { rowmajor, colmajor, swizzled, swizzled8x4 };

/// How a matrix is stored. A quantized matrix is cut into rectangular blocks, and each element's
/// value is its code times its block's scale.
///
/// The constructors check nothing. A format that cannot exist is reported when a spec uses it.
class BLOCKJIT_API Format {
 public:
  /// Pass this as a block's rows or columns to make the block span that whole dimension.
  static constexpr std::int64_t kWhole = std::numeric_limits<std::int64_t>::max();

  /// A format with no scales. The conversion is implicit, so you can write `bf16` for a format.
  constexpr Format(DType element = f32) : element_(element) {}

  /// A quantized format with row-major scales. FP8 and int8 blocks may have any size, and those at
  /// the matrix's edge may be partial. For FP4, use `nvfp4` or `mxfp4`.
  constexpr Format(DType element, std::int64_t block_rows, std::int64_t block_cols, DType scale)
      : element_(element),
        scaled_(true),
        block_rows_(block_rows),
        block_cols_(block_cols),
        scale_type_(scale) {}

  /// Reads text such as "nvfp4" or "e4m3:1x128:colmajor". docs/formats.md gives the syntax.
  static Format parse(std::string_view text);

  /// A copy of this format with another type of scale.
  [[nodiscard]] constexpr Format with_scale_type(DType type) const {
    Format changed = *this;
    changed.scale_type_ = type;
    return changed;
  }

  /// A copy of this format with another layout of scales.
  [[nodiscard]] constexpr Format with_layout(ScaleLayout layout) const {
    Format changed = *this;
    changed.layout_ = layout;
    return changed;
  }

  [[nodiscard]] constexpr DType element() const { return element_; }
  /// Whether the format has scales. If not, the block and the scale's type and layout mean nothing.
  [[nodiscard]] constexpr bool scaled() const { return scaled_; }
  [[nodiscard]] constexpr std::int64_t block_rows() const { return block_rows_; }
  [[nodiscard]] constexpr std::int64_t block_cols() const { return block_cols_; }
  [[nodiscard]] constexpr DType scale_type() const { return scale_type_; }
  [[nodiscard]] constexpr ScaleLayout layout() const { return layout_; }

  friend constexpr bool operator==(const Format&, const Format&) = default;

 private:
  DType element_;
  bool scaled_ = false;
  std::int64_t block_rows_ = kWhole;
  std::int64_t block_cols_ = kWhole;
  DType scale_type_ = f32;
  ScaleLayout layout_ = ScaleLayout::rowmajor;
};

/// E4M3 elements with one f32 scale for each block of `rows` x `cols`.
constexpr Format fp8_block(std::int64_t rows, std::int64_t cols) { return {e4m3, rows, cols, f32}; }

/// E4M3 elements with one f32 scale for each row.
inline constexpr Format fp8_row = fp8_block(1, Format::kWhole);
/// E4M3 elements with one f32 scale for the whole matrix.
inline constexpr Format fp8_tensor = fp8_block(Format::kWhole, Format::kWhole);
/// E4M3 elements with a power-of-two scale for each 32 of a row.
inline constexpr Format mxfp8{e4m3, 1, 32, e8m0};
/// FP4 elements with a power-of-two scale for each 32 of a row. K must be a multiple of 32.
inline constexpr Format mxfp4{e2m1, 1, 32, e8m0};
/// FP4 elements with an E4M3 scale for each 16 of a row. K must be a multiple of 16. The matrix
/// also has one f32 global scale, which calls take as a separate argument.
inline constexpr Format nvfp4{e2m1, 1, 16, e4m3};
/// int8 elements with an f32 scale for each 32 of a row. It is meant for activations, which the CPU
/// can then multiply by FP4 weights in integer arithmetic.
inline constexpr Format int8_block{int8, 1, 32, f32};

/// The text that specs use, which `Format::parse` reads back.
BLOCKJIT_API std::string to_string(const Format& format);

}  // namespace blockjit
