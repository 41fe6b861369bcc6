// cvt, among integers and floats of every width.

#include <cmath>

#include "tests/cuda_sim/instructions/lanewise.hpp"

namespace cuda_sim {
namespace {

// The modifiers are listed in Rounding's order.
Rounding float_rounding(Decoder& d) {
  return static_cast<Rounding>(d.require_any({"rn", "rz", "rm", "rp"}));
}

double round_to_integer(double value, Rounding rounding) {
  if (rounding == Rounding::kNearestEven) return std::nearbyint(value);
  if (rounding == Rounding::kTowardZero) return std::trunc(value);
  return rounding == Rounding::kDown ? std::floor(value) : std::ceil(value);
}

// On x86 and on Arm, a long double holds every 64-bit integer exactly.
static_assert(std::numeric_limits<long double>::digits >= 64);

uint64_t saturate(long double value, const Type& to) {
  const uint64_t highest = low_bits(to.bits - to.is_signed);
  const long double lowest = to.is_signed ? -1.0L - highest : 0.0L;
  value = std::clamp<long double>(value, lowest, highest);
  return value < 0 ? static_cast<int64_t>(value) : static_cast<uint64_t>(value);
}

Action integer_to_integer(Decoder& d, const Type& to, const Type& from) {
  const Widen widen(from);
  if (!d.take("sat")) {
    return lanewise<1>(d, [widen, narrow = Widen(to)](uint64_t a) { return narrow(widen(a)); });
  }
  return lanewise<1>(d, [=](uint64_t a) {
    return from.is_signed ? saturate(static_cast<int64_t>(widen(a)), to) : saturate(widen(a), to);
  });
}

Action integer_to_float(Decoder& d, const Type& to, const Type& from) {
  const Rounding rounding = float_rounding(d);
  return lanewise<1>(d, [=, widen = Widen(from)](uint64_t a) {
    a = widen(a);
    const bool negative = from.is_signed && a >> 63 != 0;
    return to.format->round(negative, negative ? -a : a, 0, rounding, false);
  });
}

Action float_to_integer(Decoder& d, const Type& to, const Type& from) {
  const auto rounding = static_cast<Rounding>(d.require_any({"rni", "rzi", "rmi", "rpi"}));
  d.take("sat");  // It always saturates.
  const uint64_t for_nan = from.bits == 64 || to.bits == 64 ? uint64_t{1} << (to.bits - 1) : 0;
  const bool flushes = from.format == &kF32 && d.take("ftz");
  return lanewise<1>(d, [=](uint64_t a) {
    const double value = from.format->decode(flushes ? flushed(a) : a);
    return std::isnan(value) ? for_nan : saturate(round_to_integer(value, rounding), to);
  });
}

Action float_to_float(Decoder& d, const Type& to, const Type& from) {
  if (const int narrowest = std::min(to.bits, from.bits); narrowest < 16) {
    d.require_sm(narrowest == 8 ? 89 : 100);
  }
  // This is a shift, so a NaN keeps its bits.
  if (from.name == "bf16" && to.name == "f32") {
    return lanewise<1>(d, [](uint64_t a) { return a << 16; });
  }
  const int integral = d.take_any({"rni", "rzi", "rmi", "rpi"});
  const Rounding rounding = to.bits < from.bits ? float_rounding(d) : Rounding::kNearestEven;
  d.take("rn");
  const bool finite = d.take("satfinite");
  if (to.bits < 16 && !finite) d.reject("no .satfinite");
  const bool unit_range = d.take("sat");
  const bool relu = d.take("relu");
  const auto convert = [=, in = *from.format, out = *to.format](uint64_t bits) {
    double value = in.decode(bits);
    if (integral != Decoder::kAbsent) {
      value = round_to_integer(value, static_cast<Rounding>(integral));
    }
    if (unit_range) value = value > 0 ? std::min(value, 1.0) : 0.0;
    if (relu && value <= 0) value = 0;
    return out.encode(value, rounding, finite);
  };
  if (to.count == 1 && (from.format == &kF32 || to.format == &kF32) && d.take("ftz")) {
    return lanewise<1>(d, [=](uint64_t a) {
      const uint64_t result = convert(from.format == &kF32 ? flushed(a) : a);
      return to.format == &kF32 ? flushed(result) : result;
    });
  }
  if (to.count == 1) return lanewise<1>(d, convert);
  if (from.count == 1) {
    return lanewise<2>(d, [=, bits = to.bits](uint64_t high, uint64_t low) {
      return convert(high) << bits | convert(low);
    });
  }
  return lanewise<1>(d, [=, to_bits = to.bits, from_bits = from.bits](uint64_t pair) {
    return convert(pair >> from_bits) << to_bits | convert(pair);
  });
}

Action cvt(Decoder& d) {
  const Type to = d.type();
  const Type from = d.type();
  const bool floats = to.is_float() && from.is_float();
  if (to.is_predicate() || from.is_predicate() || from.count > to.count ||
      (to.count == 2 && !floats)) {
    d.reject("unknown types");
  }
  if (floats) return float_to_float(d, to, from);
  if (from.is_float()) return float_to_integer(d, to, from);
  return to.is_float() ? integer_to_float(d, to, from) : integer_to_integer(d, to, from);
}

}  // namespace

std::span<const Row> convert_rows() {
  static constexpr auto kRows = std::to_array<Row>({{"cvt", cvt}});
  return kRows;
}

}  // namespace cuda_sim
