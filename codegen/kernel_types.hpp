#pragma once

#include <algorithm>
#include <numeric>
#include <vector>

#include <blockjit/spec.hpp>

#include "codegen/sizes.hpp"
#include "templates/common/encoding.hpp"
#include "templates/common/scale_rule.hpp"

/// A spec's types and rules, in the terms that the CPU's and the GPU's templates both use.
namespace blockjit {

constexpr common::Encoding encoding_of(DType type) {
  const DTypeTraits& row = traits(type);
  common::Encoding encoding{.bits = row.bits,
                            .exponent_bits = row.exponent_bits,
                            .mantissa_bits = row.mantissa_bits,
                            .has_nan = row.has_nan,
                            .has_infinity = row.has_infinity,
                            .largest = row.largest,
                            .smallest = 1};
  if (encoding.is_integer()) return encoding;
  // A type with no mantissa has no subnormals: its lowest exponent is a number.
  const int halvings = encoding.bias() + std::max(row.mantissa_bits - 1, 0);
  for (int i = 0; i < halvings; ++i) encoding.smallest /= 2;
  return encoding;
}

// The templates decode every float code through f16, whose own exponent field must hold an
// infinity.
static_assert(std::ranges::all_of(kDTypes, [](const DTypeTraits& row) {
  const bool fits_f16 = row.has_infinity ? row.exponent_bits == 5 : row.exponent_bits < 5;
  return !is_code(row.type) || (fits_f16 && (row.bits == 8 || row.type == e2m1));
}));

/// A GEMM scales its partial sums at least this often along K, as docs/formats.md promises.
inline constexpr std::int64_t kLongestKBlock = 128;

/// A GEMM's *K block*: the longest run of K that divides `longest`, and in which none of these
/// formats changes its scale.
inline std::int64_t k_block_of(const std::vector<Format>& formats, std::int64_t k,
                               std::int64_t longest) {
  for (const Format& format : formats) {
    if (format.block_cols() < k) longest = std::gcd(longest, format.block_cols());
  }
  return longest;
}

constexpr common::ScaleRule scale_rule_of(const QuantizeSpec& spec) {
  using enum common::ScaleRule;
  if (has_global_scale(spec.out)) return with_global;
  if (is_float(spec.out.scale_type())) return quotient;
  return spec.rounding == ScaleRounding::floor ? power_of_two_down : power_of_two_up;
}

}  // namespace blockjit
