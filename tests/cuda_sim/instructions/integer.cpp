// Integer arithmetic. The low bits of a sum or a product do not depend on the width or the sign.

#include "tests/cuda_sim/instructions/lanewise.hpp"

namespace cuda_sim {
namespace {

template <class Op>
Action wrapping(Decoder& d) {
  integer_type(d);
  return lanewise<2>(d, Op{});
}

Action neg(Decoder& d) {
  integer_type(d);
  return lanewise<1>(d, [](uint64_t a) { return -a; });
}

Action abs(Decoder& d) {
  const Widen widen(integer_type(d));
  return lanewise<1>(d, [=](uint64_t a) { return widen(a) >> 63 != 0 ? -a : a; });
}

template <bool kMax>
Action extreme(Decoder& d) {
  const Widen widen(integer_type(d));
  return lanewise<2>(
      d, [=](uint64_t a, uint64_t b) { return (widen.rank(a) > widen.rank(b)) == kMax ? a : b; });
}

Action sad(Decoder& d) {
  const Widen widen(integer_type(d));
  return lanewise<3>(d, [=](uint64_t a, uint64_t b, uint64_t c) {
    return c + (widen.rank(a) < widen.rank(b) ? b - a : a - b);
  });
}

uint64_t high_half(uint64_t a, uint64_t b, bool is_signed) {
  const auto high = static_cast<uint64_t>(static_cast<__uint128_t>(a) * b >> 64);
  return is_signed ? high - (a >> 63) * b - (b >> 63) * a : high;
}

// mul has two sources. mad adds a third.
template <size_t kSources>
Action multiply(Decoder& d) {
  enum Part { kLow, kWide, kHigh };
  const int part = d.require_any({"lo", "wide", "hi"});
  const Type type = integer_type(d);
  const Widen widen(type);
  if (part == kLow) {
    return lanewise<kSources>(
        d, [](uint64_t a, uint64_t b, auto... c) { return ((a * b) + ... + c); });
  }
  if (type.bits == 64) {
    if (part == kWide) d.reject("unknown type");
    return lanewise<kSources>(d, [is_signed = type.is_signed](uint64_t a, uint64_t b, auto... c) {
      return (high_half(a, b, is_signed) + ... + c);
    });
  }
  const int shift = part == kHigh ? type.bits : 0;
  return lanewise<kSources>(d, [=](uint64_t a, uint64_t b, auto... c) {
    return ((widen(a) * widen(b) >> shift) + ... + c);
  });
}

// Division by zero does not trap on a GPU, and its result is unspecified.
template <bool kRemainder>
Action divide(Decoder& d) {
  const Type type = integer_type(d);
  const Widen widen(type);
  return lanewise<2>(d, [widen, is_signed = type.is_signed](uint64_t a, uint64_t b) -> uint64_t {
    a = widen(a);
    b = widen(b);
    if (b == 0) return ~uint64_t{0};
    if (!is_signed) return kRemainder ? a % b : a / b;
    if (b == ~uint64_t{0}) return kRemainder ? 0 : -a;  // x86 traps on the lowest value over -1.
    const auto x = static_cast<int64_t>(a);
    const auto y = static_cast<int64_t>(b);
    return kRemainder ? x % y : x / y;
  });
}

}  // namespace

std::span<const Row> integer_rows() {
  static constexpr auto kRows = std::to_array<Row>({
      {"add", wrapping<std::plus<>>},
      {"sub", wrapping<std::minus<>>},
      {"neg", neg},
      {"abs", abs},
      {"sad", sad},
      {"min", extreme<false>},
      {"max", extreme<true>},
      {"mul", multiply<2>},
      {"mad", multiply<3>},
      {"div", divide<false>},
      {"rem", divide<true>},
  });
  return kRows;
}

}  // namespace cuda_sim
