// Quantized matrices: how a block's scale is chosen, and where it lies in each layout. A template
// that uses these writes the same bytes as the `quantize` op. docs/formats.md has the definitions.
#pragma once

#include "templates/common/choose_scale.hpp"
#include "templates/common/scale_layout.hpp"
#include "templates/elements.hpp"

namespace blockjit {

/// The larger of two magnitudes. Unlike with `fmaxf`, a NaN wins. Start from 0 and fold this over a
/// block, and the result is the block's *amax*.
BLOCKJIT_INLINE float larger_magnitude(float first, float second) {
  return as_floats(greatest(as_bits(first) & 0x7FFFFFFF, as_bits(second) & 0x7FFFFFFF));
}

/// The scale of one block of the format `F`, and the codes of its elements.
template <typename F>
class BlockScale {
 public:
  static_assert(F::kScale != none, "this format has no scales");

  /// `encode_scale` is NVFP4's global scale. Other formats ignore it.
  BLOCKJIT_INLINE explicit BlockScale(float amax, float encode_scale = 1)
      : is_finite_(as_bits(amax) < kF32ExponentMask) {
    constexpr Encoding kScale = encoding_of(F::kScale);
    constexpr ScaleRule kRule = F::kIsNvfp4         ? ScaleRule::with_global
                                : F::kScale == e8m0 ? ScaleRule::power_of_two_up
                                                    : ScaleRule::quotient;
    const float wanted = choose_scale(kRule, encoding_of(F::kElement), kScale, amax, encode_scale);
    bits_ = is_finite_ ? blockjit::encode<F::kScale>(wanted) : kScale.magnitude_mask();
    const float scale = decode<F::kScale>(bits_);
    factor_ = F::kIsNvfp4 ? element_multiplier(scale, 1 / encode_scale) : scale;
  }

  /// The scale as it is stored. It is a NaN if the amax is not finite.
  BLOCKJIT_INLINE u32 bits() const { return bits_; }
  /// If it is not, every code of the block is 0.
  BLOCKJIT_INLINE bool is_finite() const { return is_finite_; }

  /// What to encode for an element, or for a vector of them.
  template <typename Values>
  BLOCKJIT_INLINE Values scaled(Values values) const {
    return F::kIsNvfp4 ? values * factor_ : values / factor_;
  }

  /// The code of an element, for `store`.
  BLOCKJIT_INLINE Code<F::kElement> code(float value) const {
    return {is_finite_ ? blockjit::encode<F::kElement>(scaled(value)) : 0};
  }

 private:
  bool is_finite_;
  u32 bits_;
  float factor_;
};

namespace detail {

template <typename F>
BLOCKJIT_INLINE long padded_scale_cols(long cols) {
  return round_up<long>(ceil_div<long>(cols, F::kBlockCols), kSwizzleCols);
}

/// (r, c) is a place in the grid of scales.
template <typename F, bool kIsWritten>
BLOCKJIT_INLINE Item<F::kScale>* scale_in_grid(const Tensor<F, 2, kIsWritten>& matrix, long r,
                                               long c) {
  static_assert(F::kScale != none, "this tensor has no scales");
  if constexpr (F::kSwizzleRows == 0) {
    return reinterpret_cast<Item<F::kScale>*>(matrix.scales.at(r, c));
  } else {
    return reinterpret_cast<Item<F::kScale>*>(matrix.scales.bytes()) +
           swizzled_index<u64>(r, c, F::kSwizzleRows, padded_scale_cols<F>(matrix.shape[1]));
  }
}

}  // namespace detail

/// The scale of the block that holds element (row, col), in any layout. It is 1 if the matrix has
/// no scales. For NVFP4, it leaves out the global scale.
template <typename F, bool kIsWritten>
BLOCKJIT_INLINE float load_scale(const Tensor<F, 2, kIsWritten>& matrix, long row, long col) {
  if constexpr (F::kScale == none) {
    return 1;
  } else {
    return load<F::kScale>(detail::scale_in_grid(matrix, row / F::kBlockRows, col / F::kBlockCols),
                           0);
  }
}

/// Writes the scale of the block that holds element (row, col), in any layout.
template <typename F>
BLOCKJIT_INLINE void store_scale(const Tensor<F, 2, true>& matrix, long row, long col,
                                 const BlockScale<F>& scale) {
  store_bits<F::kScale>(detail::scale_in_grid(matrix, row / F::kBlockRows, col / F::kBlockCols), 0,
                        scale.bits());
}

/// Writes zeros to the padding of a swizzled layout, and does nothing for another. Our kernels
/// ignore the padding, but other libraries may read it. It touches no real scale. The work is
/// shared among `workers` tasks or threads, and each must call this with its own number.
template <typename F>
BLOCKJIT_INLINE void clear_scale_padding(const Tensor<F, 2, true>& matrix, long worker,
                                         long workers) {
  if constexpr (F::kSwizzleRows != 0) {
    const long rows = ceil_div<long>(matrix.shape[0], F::kBlockRows);
    const long cols = ceil_div<long>(matrix.shape[1], F::kBlockCols);
    for (long r = worker; r < round_up<long>(rows, F::kSwizzleRows); r += workers) {
      for (long c = r < rows ? cols : 0; c < detail::padded_scale_cols<F>(matrix.shape[1]); ++c)
        *detail::scale_in_grid(matrix, r, c) = 0;
    }
  }
}

}  // namespace blockjit
