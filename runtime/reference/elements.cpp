#include "runtime/reference/elements.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

namespace blockjit::reference {
namespace {

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

/// A sign bit, an exponent field and a mantissa field.
class Fields {
 public:
  explicit Fields(DType type) : type_(traits(type)) {}

  [[nodiscard]] std::uint32_t sign() const { return 1U << (type_.bits - 1); }

  [[nodiscard]] double magnitude_of(std::uint32_t bits) const {
    if (type_.has_infinity && bits == infinity()) return std::numeric_limits<double>::infinity();
    if (type_.has_infinity ? bits > infinity() : type_.has_nan && bits == sign() - 1) return kNan;
    const std::uint32_t one = 1U << type_.mantissa_bits;
    const auto exponent = static_cast<int>(bits / one);
    const int least = min_exponent() - type_.mantissa_bits;
    return exponent == 0 ? std::ldexp(bits, least)
                         : std::ldexp(one + bits % one, least + exponent - 1);
  }

  [[nodiscard]] std::uint32_t bits_of(double magnitude) const {
    if (type_.role == DTypeTraits::Role::code)
      magnitude = std::min<double>(magnitude, type_.largest);
    if (std::isinf(magnitude)) return infinity();
    if (magnitude == 0) return 0;
    // Count steps of the spacing at this exponent. A carry moves into the exponent field by itself.
    const int exponent = std::max(std::ilogb(magnitude), min_exponent());
    const double steps = std::nearbyint(std::ldexp(magnitude, type_.mantissa_bits - exponent));
    const double bits = std::ldexp(exponent - min_exponent(), type_.mantissa_bits) + steps;
    return static_cast<std::uint32_t>(type_.has_infinity ? std::min<double>(bits, infinity())
                                                         : bits);
  }

 private:
  [[nodiscard]] int min_exponent() const { return 2 - (1 << (type_.exponent_bits - 1)); }
  [[nodiscard]] std::uint32_t infinity() const { return sign() - (1U << type_.mantissa_bits); }

  const DTypeTraits& type_;
};

std::int64_t bytes_of(DType type) { return traits(type).bits / 8; }

}  // namespace

double decode(DType type, std::uint32_t bits) {
  if (type == e8m0) return bits == 255 ? kNan : std::ldexp(1.0, static_cast<int>(bits) - 127);
  if (type == int8) return bits < 128 ? bits : bits - 256.0;
  const Fields fields(type);
  const double magnitude = fields.magnitude_of(bits & (fields.sign() - 1));
  return (bits & fields.sign()) != 0 ? -magnitude : magnitude;
}

std::uint32_t encode(DType type, double value) {
  if (type == e8m0) return std::isnan(value) ? 255 : std::clamp(std::ilogb(value), -127, 127) + 127;
  if (type == int8)
    return static_cast<std::uint32_t>(256 + std::nearbyint(std::clamp(value, -127.0, 127.0))) % 256;
  const Fields fields(type);
  if (std::isnan(value)) return fields.sign() - 1;
  return (std::signbit(value) ? fields.sign() : 0) | fields.bits_of(std::abs(value));
}

std::uint32_t load_bits(DType type, const void* data, std::int64_t index) {
  if (traits(type).bits == 4)
    return static_cast<const std::uint8_t*>(data)[index >> 1] >> (index & 1) * 4 & 15;
  std::uint32_t bits = 0;
  std::memcpy(&bits, static_cast<const char*>(data) + index * bytes_of(type), bytes_of(type));
  return bits;
}

void store_bits(DType type, void* data, std::int64_t index, std::uint32_t bits) {
  if (traits(type).bits == 4) {
    std::uint8_t& pair = static_cast<std::uint8_t*>(data)[index >> 1];
    pair = (index & 1) == 0 ? (pair & 0xF0) | (bits & 15) : (pair & 15) | bits << 4;
    return;
  }
  std::memcpy(static_cast<char*>(data) + index * bytes_of(type), &bits, bytes_of(type));
}

}  // namespace blockjit::reference
