// Conversions between f16 and f32. On a target with no instructions for them, LLVM would call a
// library for each element, so there they are done in integers.
#pragma once

#include "templates/cpu/vectors.hpp"

namespace blockjit::cpu {

#ifdef BLOCKJIT_HAS_F16_CONVERSIONS
// A user's template is compiled with its target known.
constexpr TargetConstants target{.has_f16_conversions = BLOCKJIT_HAS_F16_CONVERSIONS};
#else
extern "C" const TargetConstants target;
#endif

constexpr Encoding kF16{.bits = 16, .exponent_bits = 5, .mantissa_bits = 10, .has_infinity = true};

inline HalfVector<float> from_f16_in_integers(HalfVector<u16> halves) {
  using Ints = HalfVector<int>;
  constexpr int kDroppedBits = kF32MantissaBits - kF16.mantissa_bits;
  constexpr int kRebias = (kF32Bias - kF16.bias()) << kF32MantissaBits;
  constexpr int kLeastNormal = 1 << kF16.mantissa_bits;
  constexpr int kInfinity = kF16.lowest_special();
  const Ints bits = convert<int>(halves);
  const Ints magnitude = bits & 0x7FFF;
  const Ints subnormal = reinterpret<Ints>(convert<float>(magnitude) * 0x1p-24F);
  const Ints finite = magnitude < kLeastNormal ? subnormal : (magnitude << kDroppedBits) + kRebias;
  const Ints special = magnitude >= kInfinity ? Ints(kF32ExponentMask) : Ints(0);
  return reinterpret<HalfVector<float>>(finite | special | (bits ^ magnitude) << 16);
}

inline HalfVector<float> from_f16(HalfVector<u16> halves) {
  if (!target.has_f16_conversions) return from_f16_in_integers(halves);
  return convert<float>(reinterpret<HalfVector<_Float16>>(halves));
}

inline Halves to_f16_in_integers(Floats values) {
  // 2^16 gets the code after the largest value's, which is infinity. The one after that is a NaN.
  const Words number = round_to_code(at_most(__builtin_elementwise_abs(values), 0x1p16F), kF16);
  const Words one_if_nan =
      values != values ? Words(1) : Words(0);  // NOLINT(misc-redundant-expression)
  return low_halves(number + one_if_nan) | (high_halves(as_bits(values)) & 0x8000);
}

inline Halves to_f16(Floats values) {
  if (!target.has_f16_conversions) return to_f16_in_integers(values);
  return interleave(reinterpret<Halves>(convert<_Float16>(values)));
}

}  // namespace blockjit::cpu
