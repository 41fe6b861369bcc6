// Arithmetic on the bits of f32 values. `Floats` is one float, or on the CPU a vector of them.
#pragma once

#include "templates/common/encoding.hpp"

namespace blockjit::common {

inline constexpr u32 kF32ExponentMask = 0x7F800000;
inline constexpr int kF32MantissaBits = 23;
inline constexpr int kF32Bias = 127;

// Both back ends have `as_bits`, `as_floats`, `at_most` and `at_least`. The last two turn a NaN
// into the limit.
#ifdef __CUDACC__
#define BLOCKJIT_KERNEL_CODE __device__ __forceinline__
BLOCKJIT_KERNEL_CODE u32 as_bits(float value) { return __float_as_uint(value); }
BLOCKJIT_KERNEL_CODE float as_floats(u32 bits) { return __uint_as_float(bits); }
BLOCKJIT_KERNEL_CODE float at_most(float value, float limit) { return fminf(value, limit); }
BLOCKJIT_KERNEL_CODE float at_least(float value, float limit) { return fmaxf(value, limit); }
#else
#define BLOCKJIT_KERNEL_CODE inline
inline u32 as_bits(float value) { return __builtin_bit_cast(u32, value); }
inline float as_floats(u32 bits) { return __builtin_bit_cast(float, bits); }
inline float at_most(float value, float limit) { return value < limit ? value : limit; }
inline float at_least(float value, float limit) { return value > limit ? value : limit; }

template <typename T, int kLanes>
using Vector = T __attribute__((ext_vector_type(kLanes)));

template <int kLanes>
Vector<u32, kLanes> as_bits(Vector<float, kLanes> values) {
  return __builtin_bit_cast(Vector<u32, kLanes>, values);
}
template <int kLanes>
Vector<float, kLanes> as_floats(Vector<u32, kLanes> bits) {
  return __builtin_bit_cast(Vector<float, kLanes>, bits);
}

// On Clang's own vectors, `?:` becomes integer logic, in which LLVM no longer finds a minimum. On
// GCC's kind of vector it stays a choice between floats.
template <int kLanes>
Vector<float, kLanes> at_most(Vector<float, kLanes> values, float limit) {
  using GccVector [[gnu::vector_size(sizeof values)]] = float;
  const auto same = __builtin_bit_cast(GccVector, values);
  return same < limit ? same : limit;
}
template <int kLanes>
Vector<float, kLanes> at_least(Vector<float, kLanes> values, float limit) {
  using GccVector [[gnu::vector_size(sizeof values)]] = float;
  const auto same = __builtin_bit_cast(GccVector, values);
  return same > limit ? same : limit;
}
#endif

/// Rounds a magnitude to a narrower type, ties to even. The code is in the low 16 bits of the
/// result, and the high 16 hold nothing of use. The magnitude must not be past the type's range.
///
/// One float addition does the rounding, for subnormals too. The addend is a power of two whose
/// last mantissa bit is worth the narrow type's spacing at this magnitude, so the sum's low bits
/// count steps of that spacing.
template <typename Floats>
BLOCKJIT_KERNEL_CODE auto round_to_code(Floats magnitude, const Encoding& type) {
  using Bits = decltype(as_bits(magnitude));
  const u32 dropped_bits = kF32MantissaBits - type.mantissa_bits;
  const u32 least_exponent = kF32Bias + 1 - type.bias();
  const float least_normal = 2 / static_cast<float>(1 << type.bias());
  const Bits exponent =
      as_bits(at_least(as_floats(as_bits(magnitude) & kF32ExponentMask), least_normal));
  // The addend's own low bits change the exponent's bias from f32's to the type's, modulo 2^16.
  const u32 rebias = 0x40000 - (least_exponent << type.mantissa_bits);
  const Floats addend = as_floats(exponent + ((dropped_bits << kF32MantissaBits) + rebias));
  return as_bits(magnitude + addend) + (exponent >> dropped_bits);
}

/// The value of an E8M0 byte. Setting one mantissa bit makes 0 into 2^-127, and 255 into a NaN.
template <typename Bits>
BLOCKJIT_KERNEL_CODE auto decode_e8m0(Bits byte) {
  const Bits mantissa = ((byte + 1) & 0xFE) == 0 ? Bits(0x400000) : Bits(0);
  return as_floats(byte << kF32MantissaBits | mantissa);
}

}  // namespace blockjit::common
