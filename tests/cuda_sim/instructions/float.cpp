// Float arithmetic, rounded to nearest, with subnormals. A mul and an add with no .rn stay
// separate here, though ptxas may fuse them.

#include <cmath>

#include "tests/cuda_sim/instructions/lanewise.hpp"

namespace cuda_sim {
namespace {

float as_f32(uint64_t bits) { return std::bit_cast<float>(static_cast<uint32_t>(bits)); }

uint64_t result_bits(float value) {
  return std::isnan(value) ? kF32.nan() : std::bit_cast<uint32_t>(value);
}

// Applies compute to each element of f64, f32, a 16-bit type or a pair of those.
template <size_t kSources, class F>
Action elementwise(Decoder& d, const Type& type, F compute) {
  if (type.format == &kF32) {
    return lanewise<kSources>(d, [=](auto... x) { return result_bits(compute(as_f32(x)...)); });
  }
  if (type.bits < 16) d.reject("unknown type");
  return lanewise<kSources>(d, [=, format = *type.format, count = type.count](auto... x) {
    uint64_t result = format.encode(compute(format.decode(x)...));
    if (count == 2) result |= format.encode(compute(format.decode(x >> 16)...)) << 16;
    return result;
  });
}

// A double has over twice the bits of a 16-bit float, so rounding one of these operations first
// to double changes nothing.
template <class Op>
Action arithmetic(Decoder& d) {
  d.take("rn");
  return elementwise<2>(d, d.type(), Op{});
}

// a * b is exact for 16-bit floats. The sum is rounded to odd, so that it can be rounded again.
double fma_to_odd(double a, double b, double c) {
  const double product = a * b;
  const double sum = product + c;
  const double from_c = sum - product;
  const double error = (product - (sum - from_c)) + (c - from_c);
  if (!std::isfinite(sum) || error == 0 || (std::bit_cast<uint64_t>(sum) & 1) != 0) return sum;
  return std::nextafter(sum, error > 0 ? HUGE_VAL : -HUGE_VAL);
}

Action fma(Decoder& d) {
  d.require("rn");
  const Type type = d.type();
  if (type.bits == 16) {
    return elementwise<3>(
        d, type, [](auto a, auto b, auto c) -> decltype(a) { return fma_to_odd(a, b, c); });
  }
  return elementwise<3>(d, type, [](auto a, auto b, auto c) { return std::fma(a, b, c); });
}

Action div(Decoder& d) {
  d.require("rn");
  return elementwise<2>(d, d.type(), std::divides<>{});
}

Action rcp(Decoder& d) {
  d.require("rn");
  return elementwise<1>(d, d.type(), [](auto a) { return 1 / a; });
}

Action sqrt(Decoder& d) {
  d.require("rn");
  return elementwise<1>(d, d.type(), [](auto a) { return std::sqrt(a); });
}

// The manual leaves the NaN that abs and neg give unspecified, so they do not keep its bits.
Action abs(Decoder& d) {
  return elementwise<1>(d, d.type(), [](auto a) { return std::fabs(a); });
}

Action neg(Decoder& d) { return elementwise<1>(d, d.type(), std::negate<>{}); }

// A NaN loses to a number unless .NaN is given, and -0 is less than +0.
template <bool kMax>
Action extreme(Decoder& d) {
  const bool nan_wins = d.take("NaN");
  return elementwise<2>(d, d.type(), [=](auto a, auto b) {
    if (std::isnan(a)) return nan_wins ? a : b;
    if (std::isnan(b)) return nan_wins ? b : a;
    const bool a_is_less = a == b ? std::signbit(a) : a < b;
    return a_is_less == kMax ? b : a;
  });
}

// The sign comes from the first source, unlike in C.
Action copysign(Decoder& d) {
  const Type type = d.type();
  if (type.bits < 32) d.reject("unknown type");
  const uint64_t sign = type.format->sign_bit();
  return lanewise<2>(d, [=](uint64_t a, uint64_t b) { return (a & sign) | (b & ~sign); });
}

}  // namespace

std::span<const Row> float_rows() {
  static constexpr auto kRows = std::to_array<Row>({
      {"add", arithmetic<std::plus<>>, Row::kFloat},
      {"sub", arithmetic<std::minus<>>, Row::kFloat},
      {"mul", arithmetic<std::multiplies<>>, Row::kFloat},
      {"fma", fma, Row::kFloat},
      {"div", div, Row::kFloat},
      {"rcp", rcp, Row::kFloat},
      {"sqrt", sqrt, Row::kFloat},
      {"abs", abs, Row::kFloat},
      {"neg", neg, Row::kFloat},
      {"min", extreme<false>, Row::kFloat},
      {"max", extreme<true>, Row::kFloat},
      {"copysign", copysign, Row::kFloat},
  });
  return kRows;
}

}  // namespace cuda_sim
