// The gates, and the functions that they apply. A kernel may not call libm, and these give the same
// bits on every CPU and GPU, since each step is one IEEE operation.
#pragma once

#include "templates/common/float_bits.hpp"
#include "templates/common/gate_rule.hpp"

namespace blockjit::common {

/// `highest` is the coefficient of the highest power.
template <typename Floats, typename... Rest>
BLOCKJIT_KERNEL_CODE Floats polynomial(Floats x, float highest, Rest... rest) {
  Floats sum = highest;
  ((sum = sum * x + rest), ...);
  return sum;
}

template <typename Floats>
BLOCKJIT_KERNEL_CODE Floats magnitude_of(Floats x) {
  return as_floats(as_bits(x) & 0x7FFFFFFF);
}

/// e^x for x up to 0. Where that would be subnormal, and for a NaN, it is 0.
template <typename Floats>
BLOCKJIT_KERNEL_CODE Floats exp_of_negative(Floats x) {
  constexpr float kLowest = -87;
  // Adding this rounds to an integer, and leaves it in the low bits.
  constexpr float kRounder = 0x1.8p23F;
  // ln 2 in two parts, of which the first times any such integer is exact.
  constexpr float kLn2High = 0x1.62E4p-1F;
  constexpr float kLn2Low = 0x1.7F7D1Cp-20F;
  const Floats in_range = at_least(x, kLowest);
  const Floats rounded = in_range * 0x1.715476p0F + kRounder;
  const Floats twos = rounded - kRounder;
  const Floats rest = in_range - twos * kLn2High - twos * kLn2Low;
  const Floats series =
      polynomial(rest, 1.0F / 5040, 1.0F / 720, 1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1.0F, 1.0F);
  const Floats power = as_floats(as_bits(series) + (as_bits(rounded) << kF32MantissaBits));
  return x > kLowest ? power : Floats(0);
}

template <typename Floats>
BLOCKJIT_KERNEL_CODE Floats sigmoid(Floats x) {
  const Floats small = exp_of_negative(-magnitude_of(x));
  return (x < 0 ? small : Floats(1)) / (1 + small);
}

/// The normal distribution's share below x. The polynomial is a least-squares fit to
/// ln(erfc(z) / t) + z^2 for z from 0 to 10, and is within 3e-7 of it.
template <typename Floats>
BLOCKJIT_KERNEL_CODE Floats normal_below(Floats x) {
  const Floats z = magnitude_of(x) * 0.70710678F;
  const Floats t = 2 / (2 + z);
  const Floats fit = polynomial(t - 0.5F, 0.080056444F, -0.24182221F, 0.082314007F, 0.27935523F,
                                -0.15562594F, -0.37512934F, 0.18931471F, 1.3452866F, -0.67179388F);
  const Floats tail = 0.5F * t * exp_of_negative(fit - 0.5F * x * x);
  return x < 0 ? tail : 1 - tail;
}

/// (1 + tanh(sqrt(2 / pi) * (x + 0.044715 x^3))) / 2, which approximates `normal_below`.
template <typename Floats>
BLOCKJIT_KERNEL_CODE Floats normal_below_by_tanh(Floats x) {
  return sigmoid(1.5957691F * x * (1 + 0.044715F * x * x));
}

/// The comparisons are false for a NaN, which so stays one.
template <typename Floats>
BLOCKJIT_KERNEL_CODE Floats gated(const GateRule& rule, Floats gate, Floats up) {
  if (const float limit = rule.limit; limit != 0) {
    gate = gate > limit ? Floats(limit) : gate;
    up = up > limit ? Floats(limit) : up;
    up = up < -limit ? Floats(-limit) : up;
  }
  if (rule.adds_one_to_up) up += 1;
  if (rule.activation == Activation::gelu) return gate * normal_below(gate) * up;
  if (rule.activation == Activation::gelu_tanh) return gate * normal_below_by_tanh(gate) * up;
  return gate * sigmoid(rule.sigmoid_gain * gate) * up;
}

}  // namespace blockjit::common
