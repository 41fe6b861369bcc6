#pragma once

#include <cstdint>
#include <limits>
#include <string>
#include <string_view>

#include <blockjit/dtype.hpp>
#include <blockjit/export.hpp>

namespace blockjit {

/// How a grid of scales lies in memory. docs/formats.md gives the offsets.
enum class ScaleLayout { rowmajor, colmajor, swizzled, swizzled8x4 };

/// How a matrix is stored: its elements and, if it is quantized, the blocks that share a scale.
class BLOCKJIT_API Format {
 public:
  /// A block extent that covers its whole dimension.
  static constexpr std::int64_t kWhole = std::numeric_limits<std::int64_t>::max();

  /// Plain elements with no scales, so that `bf16` can stand where a format is wanted.
  constexpr Format(DType element = f32) : element_(element) {}

  constexpr Format(DType element, std::int64_t block_rows, std::int64_t block_cols, DType scale)
      : element_(element),
        scaled_(true),
        block_rows_(block_rows),
        block_cols_(block_cols),
        scale_type_(scale) {}

  /// Reads text such as "e4m3:1x128:colmajor".
  static Format parse(std::string_view text);

  [[nodiscard]] constexpr Format with_scale_type(DType type) const {
    Format changed = *this;
    changed.scale_type_ = type;
    return changed;
  }

  [[nodiscard]] constexpr Format with_layout(ScaleLayout layout) const {
    Format changed = *this;
    changed.layout_ = layout;
    return changed;
  }

  [[nodiscard]] constexpr DType element() const { return element_; }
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

inline constexpr Format fp8_row = fp8_block(1, Format::kWhole);
inline constexpr Format fp8_tensor = fp8_block(Format::kWhole, Format::kWhole);
inline constexpr Format mxfp8{e4m3, 1, 32, e8m0};
inline constexpr Format mxfp4{e2m1, 1, 32, e8m0};
inline constexpr Format nvfp4{e2m1, 1, 16, e4m3};
/// For activations, which the CPU then multiplies by FP4 weights as integers.
inline constexpr Format int8_block{int8, 1, 32, f32};

/// The text that specs use, which `Format::parse` reads back.
BLOCKJIT_API std::string to_string(const Format& format);

}  // namespace blockjit
