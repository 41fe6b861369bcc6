// Float arithmetic, with subnormals. A mul and an add with no .rn stay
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
    if (d.take("ftz")) {
      return lanewise<kSources>(
          d, [=](auto... x) { return flushed(result_bits(compute(as_f32(flushed(x))...))); });
    }
    return lanewise<kSources>(d, [=](auto... x) { return result_bits(compute(as_f32(x)...)); });
  }
  if (type.bits < 16) d.reject("unknown type");
  return lanewise<kSources>(d, [=, format = *type.format, count = type.count](auto... x) {
    uint64_t result = format.encode(compute(format.decode(x)...));
    if (count == 2) result |= format.encode(compute(format.decode(x >> 16)...)) << 16;
    return result;
  });
}

// a * b is exact up to f32. The sum is rounded to odd, so that it can be rounded again.
double fma_to_odd(double a, double b, double c) {
  const double product = a * b;
  const double sum = product + c;
  const double from_c = sum - product;
  const double error = (product - (sum - from_c)) + (c - from_c);
  if (!std::isfinite(sum) || error == 0 || (std::bit_cast<uint64_t>(sum) & 1) != 0) return sum;
  return std::nextafter(sum, error > 0 ? HUGE_VAL : -HUGE_VAL);
}

// Rounds a * b + c in a direction. Rounding down mirrors rounding up, which gives an exact zero its
// minus sign.
uint64_t directed_fma(Rounding rounding, double a, double b, double c) {
  const double sum = rounding == Rounding::kDown ? -fma_to_odd(-a, b, -c) : fma_to_odd(a, b, c);
  return kF32.encode(sum, rounding);
}

// Only f32 may round in a direction. In that case this takes the type too.
Rounding take_rounding(Decoder& d) {
  const auto rounding = static_cast<Rounding>(std::max(d.take_any({"rn", "rz", "rm", "rp"}), 0));
  if (rounding != Rounding::kNearestEven && d.type().format != &kF32) d.reject("unknown rounding");
  return rounding;
}

// A double has over twice the bits of a 16-bit float, so rounding one of these operations first
// to double changes nothing.
template <class Op, int kSign>
Action add(Decoder& d) {
  const Rounding rounding = take_rounding(d);
  if (rounding == Rounding::kNearestEven) return elementwise<2>(d, d.type(), Op{});
  return lanewise<2>(d, [=](uint64_t a, uint64_t b) {
    return directed_fma(rounding, as_f32(b), kSign, as_f32(a));
  });
}

Action mul(Decoder& d) {
  const Rounding rounding = take_rounding(d);
  if (rounding == Rounding::kNearestEven) return elementwise<2>(d, d.type(), std::multiplies<>{});
  return lanewise<2>(d, [=](uint64_t a, uint64_t b) {
    return kF32.encode(double{as_f32(a)} * as_f32(b), rounding);
  });
}

Action fma(Decoder& d) {
  if (const Rounding rounding = take_rounding(d); rounding != Rounding::kNearestEven) {
    return lanewise<3>(d, [=](auto... x) { return directed_fma(rounding, as_f32(x)...); });
  }
  const Type type = d.type();
  if (type.bits == 16) {
    return elementwise<3>(
        d, type, [](auto a, auto b, auto c) -> decltype(a) { return fma_to_odd(a, b, c); });
  }
  return elementwise<3>(d, type, [](auto a, auto b, auto c) { return std::fma(a, b, c); });
}

// The manual only bounds the error of .approx and .full. Here they are as exact as the host's libm.

Action div(Decoder& d) {
  if (d.take("approx")) {
    // It multiplies by the reciprocal, which is 0 for a divisor over 2^126.
    return elementwise<2>(d, d.type(), [](auto a, auto b) {
      return std::fabs(b) > 0x1p126F ? a * std::copysign(decltype(b){0}, b) : a / b;
    });
  }
  d.require_any({"rn", "full"});
  return elementwise<2>(d, d.type(), std::divides<>{});
}

Action rcp(Decoder& d) {
  d.require_any({"rn", "approx"});
  return elementwise<1>(d, d.type(), [](auto a) { return 1 / a; });
}

Action sqrt(Decoder& d) {
  d.require_any({"rn", "approx"});
  return elementwise<1>(d, d.type(), [](auto a) { return std::sqrt(a); });
}

double reciprocal_root(double a) { return 1 / std::sqrt(a); }

template <double (*kFunction)(double)>
Action approximate(Decoder& d) {
  d.require("approx");
  return elementwise<1>(d, d.type(), [](auto a) -> decltype(a) { return kFunction(a); });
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
      {"add", add<std::plus<>, 1>, Row::kFloat},
      {"sub", add<std::minus<>, -1>, Row::kFloat},
      {"mul", mul, Row::kFloat},
      {"fma", fma, Row::kFloat},
      {"div", div, Row::kFloat},
      {"rcp", rcp, Row::kFloat},
      {"sqrt", sqrt, Row::kFloat},
      {"rsqrt", approximate<reciprocal_root>, Row::kFloat},
      {"ex2", approximate<::exp2>, Row::kFloat},
      {"lg2", approximate<::log2>, Row::kFloat},
      {"sin", approximate<::sin>, Row::kFloat},
      {"cos", approximate<::cos>, Row::kFloat},
      {"tanh", approximate<::tanh>, Row::kFloat},
      {"abs", abs, Row::kFloat},
      {"neg", neg, Row::kFloat},
      {"min", extreme<false>, Row::kFloat},
      {"max", extreme<true>, Row::kFloat},
      {"copysign", copysign, Row::kFloat},
  });
  return kRows;
}

}  // namespace cuda_sim
