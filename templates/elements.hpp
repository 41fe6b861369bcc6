// One element at a time, from any type to float and back. The CPU and a GPU give the same results,
// which are those of docs/formats.md. On the CPU, vectors.hpp is faster.
#pragma once

#include "templates/common/float_bits.hpp"
#include "templates/tensors.hpp"

#ifdef __CUDACC__
// The codecs of our own CUDA kernels.
namespace blockjit::cuda {
// NVRTC has no push_macro, so a template's own INLINE serves for these too.
#ifdef INLINE
#include "templates/cuda/elements.cuh"
#else
#define INLINE __device__ __forceinline__
#include "templates/cuda/elements.cuh"
#undef INLINE
#endif
}  // namespace blockjit::cuda
#endif

namespace blockjit {

namespace detail {

#ifdef __CUDACC__

using cuda::decode;
using cuda::encode;

#else

// These have no branch and no table, so Clang can vectorize a loop that calls them.

template <Type kType>
BLOCKJIT_INLINE float decode(u32 bits) {
  constexpr Encoding kCode = encoding_of(kType);
  if constexpr (kCode.exponent_bits == 8) {
    return kType == e8m0 ? decode_e8m0(bits & 0xFF) : as_floats(bits << (32 - kCode.bits));
  } else {
    const u32 magnitude = bits & kCode.magnitude_mask();
    const u32 normal = (magnitude << (kF32MantissaBits - kCode.mantissa_bits)) +
                       ((kF32Bias - kCode.bias()) << kF32MantissaBits);
    const u32 subnormal = as_bits(static_cast<float>(static_cast<int>(magnitude)) * kCode.smallest);
    const u32 finite = magnitude >> kCode.mantissa_bits == 0 ? subnormal : normal;
    const u32 special = magnitude >= kCode.lowest_special() ? kF32ExponentMask : 0;
    return as_floats(finite | special | bits >> (kCode.bits - 1) << 31);
  }
}

template <Type kType>
BLOCKJIT_INLINE u32 encode(float value) {
  constexpr Encoding kCode = encoding_of(kType);
  const u32 bits = as_bits(value);
  if constexpr (kType == f32) {
    return bits;
  } else if constexpr (kType == e8m0) {
    return bits >> kF32MantissaBits;
  } else if constexpr (kType == bf16) {
    return (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
  } else if constexpr (kType == int8) {
    // Adding 1.5 * 2^23 rounds to an integer, and leaves it in the low bits.
    return as_bits(at_least(at_most(value, kCode.largest), -kCode.largest) + 0x1.8p23F);
  } else {
    // For f16, 2^16 gets the code after the largest value's, which is infinity.
    const float in_range = at_most(__builtin_fabsf(value), kType == f16 ? 0x1p16F : kCode.largest);
    return (round_to_code(in_range, kCode) & kCode.magnitude_mask()) |
           bits >> 31 << (kCode.bits - 1);
  }
}

#endif

}  // namespace detail

/// The value of the element whose bits are the low ones of `bits`.
template <Type kType>
BLOCKJIT_INLINE float decode(u32 bits) {
  static_assert(kType != none && kType != int32 && kType != int64, "this type has no codec");
  if constexpr (kType == int8) {
    return static_cast<signed char>(bits);
  } else {
    return detail::decode<kType>(bits);
  }
}

/// The bits of the nearest value, with ties to even. The types of 8 bits or fewer saturate, and the
/// wider ones overflow to infinity. e8m0 ignores the sign, rounds down, and takes an infinity for a
/// NaN. A NaN becomes the type's NaN, or 0 if it has none.
template <Type kType>
BLOCKJIT_INLINE u32 encode(float value) {
  static_assert(kType != none && kType != int32 && kType != int64, "this type has no codec");
  constexpr Encoding kCode = encoding_of(kType);
  const bool is_nan = (as_bits(value) & 0x7FFFFFFF) > kF32ExponentMask;
  const u32 bits = detail::encode<kType>(value) & ~0U >> (32 - kCode.bits);
  return !is_nan ? bits : kCode.has_nan ? kCode.magnitude_mask() : 0;
}

/// Element `index` of a row, as in `load<In>(args.x.row(i), k)`.
template <Type kType>
BLOCKJIT_INLINE float load(const Item<kType>* row, long index) {
  if constexpr (kType == f32) {
    return row[index];
  } else {
    return decode<kType>(bits_of(kType) == 4 ? row[index >> 1] >> (index & 1) * 4 : row[index]);
  }
}

/// Writes the bits of element `index`. For e2m1 this also rewrites the other half of the byte, so
/// one thread must write both.
template <Type kType>
BLOCKJIT_INLINE void store_bits(Item<kType>* row, long index, u32 bits) {
  if constexpr (kType == f32) {
    row[index] = as_floats(bits);
  } else if constexpr (bits_of(kType) == 4) {
    u8& pair = row[index >> 1];
    pair = static_cast<u8>((index & 1) == 0 ? (pair & 0xF0) | bits : (pair & 0x0F) | bits << 4);
  } else {
    row[index] = static_cast<Item<kType>>(bits);
  }
}

/// The bits of an element that is already encoded, as `BlockScale::code` returns them.
template <Type kType>
struct Code {
  u32 bits;

  /// So that several codes can be shifted together into a word.
  BLOCKJIT_INLINE operator u32() const { return bits; }
};

/// Writes a code as it is, in the same way.
template <Type kType, Type kCodeType>
BLOCKJIT_INLINE void store(Item<kType>* row, long index, Code<kCodeType> code) {
  static_assert(kType == kCodeType, "this code is of another type than the row");
  store_bits<kType>(row, index, code.bits);
}

/// Encodes a value, and writes it in the same way.
template <Type kType>
BLOCKJIT_INLINE void store(Item<kType>* row, long index, float value) {
  store_bits<kType>(row, index, encode<kType>(value));
}

}  // namespace blockjit
