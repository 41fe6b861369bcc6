// For CPU templates: 32 elements at a time, with the codecs of our own kernels. The same source is
// fast on every CPU target, since Clang splits a vector into the target's registers.
#pragma once

#ifdef __CUDACC__
#error vectors.hpp is for CPU templates
#endif

#include "templates/common/float_bits.hpp"
#include "templates/scales.hpp"

// These take a type as an argument, and are fast only once they are inlined.
#pragma clang attribute push(__attribute__((always_inline)), apply_to = function)
#include "templates/cpu/elements.hpp"
#pragma clang attribute pop

namespace blockjit {

inline constexpr long kVectorLength = cpu::kVectorLength;

/// 32 floats. The arithmetic operators work on each lane, with another vector or with a float, and
/// `Floats x = 0` fills every lane.
///
/// The lanes are not in the order of the elements, which would cost shuffles. But the order is the
/// same for every type, so what `load_vector` reads, `store_vector` puts back in the same places.
using Floats = cpu::Floats;

/// Elements `index` to `index + 31` of a row, at any alignment. For e2m1, `index` must be even.
template <Type kType>
BLOCKJIT_INLINE Floats load_vector(const Item<kType>* row, long index) {
  static_assert(kType != none && kType != int32 && kType != int64, "this type has no codec");
  constexpr Encoding kCode = encoding_of(kType);
  return cpu::decode(kCode, row + items_of<kType>(index));
}

/// The largest magnitude in each lane. See `larger_magnitude` for floats.
BLOCKJIT_INLINE Floats larger_magnitude(Floats first, Floats second) {
  return as_floats(
      __builtin_elementwise_max(as_bits(first) & 0x7FFFFFFF, as_bits(second) & 0x7FFFFFFF));
}

/// The largest magnitude of all the lanes, or a NaN if there is one.
BLOCKJIT_INLINE float largest_magnitude(Floats values) {
  return as_floats(__builtin_reduce_max(as_bits(values) & 0x7FFFFFFF));
}

/// The sum of the lanes, in the same order on every target.
BLOCKJIT_INLINE float sum(Floats values) {
  const auto sixteen = cpu::lower_half(values) + cpu::upper_half(values);
  const auto eight = cpu::lower_half(sixteen) + cpu::upper_half(sixteen);
  const auto four = cpu::lower_half(eight) + cpu::upper_half(eight);
  return (four[0] + four[2]) + (four[1] + four[3]);
}

namespace detail {

/// For values that hold no NaN.
template <Type kType>
BLOCKJIT_INLINE void store_codes(Item<kType>* to, Floats values) {
  constexpr Encoding kCode = encoding_of(kType);
  const auto tops =
      cpu::reinterpret<Vector<short, kVectorLength>>(cpu::high_halves(as_bits(values)));
  cpu::encode_codes(kCode, reinterpret_cast<char*>(to), __builtin_elementwise_abs(values),
                    cpu::convert<u8>(tops < 0));
}

}  // namespace detail

/// Encodes 32 values as `encode` does, and writes them to elements `index` to `index + 31`.
template <Type kType>
BLOCKJIT_INLINE void store_vector(Item<kType>* row, long index, Floats values) {
  constexpr Encoding kCode = encoding_of(kType);
  if constexpr (kType == f32 || kCode.bits == 16) {
    cpu::encode(kCode, row + index, values, cpu::Nans::possible);
  } else if (kType != e8m0 && as_bits(largest_magnitude(values)) <= kF32ExponentMask) {
    detail::store_codes<kType>(row + items_of<kType>(index), values);
  } else {
    const Floats in_order = cpu::interleave(values);
    for (int i = 0; i < kVectorLength; ++i) store<kType>(row, index + i, in_order[i]);
  }
}

/// Quantizes 32 values of one block, and writes their codes in the same way.
template <typename F>
BLOCKJIT_INLINE void store_codes(Item<F::kElement>* row, long index, Floats values,
                                 const BlockScale<F>& scale) {
  static_assert(F::kBlockCols >= kVectorLength, "a vector would span several of these blocks");
  Item<F::kElement>* const to = row + items_of<F::kElement>(index);
  if (scale.is_finite()) [[likely]] {
    detail::store_codes<F::kElement>(to, scale.scaled(values));
  } else {
    __builtin_memset(to, 0, items_of<F::kElement>(kVectorLength));
  }
}

}  // namespace blockjit
