#include "runtime/reference/elements.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <stdexcept>

namespace blockjit::reference {
namespace {

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

/// A sign bit, an exponent field and a mantissa field.
struct Fields {
  int exponent_bits;
  int mantissa_bits;

  [[nodiscard]] int min_exponent() const { return 2 - (1 << (exponent_bits - 1)); }
  [[nodiscard]] std::uint32_t sign() const { return 1U << (exponent_bits + mantissa_bits); }
  [[nodiscard]] std::uint32_t infinity() const { return sign() - (1U << mantissa_bits); }
};

Fields fields_of(DType type) {
  if (type == f32) return {.exponent_bits = 8, .mantissa_bits = 23};
  if (type == f16) return {.exponent_bits = 5, .mantissa_bits = 10};
  if (type == bf16) return {.exponent_bits = 8, .mantissa_bits = 7};
  if (type == e4m3) return {.exponent_bits = 4, .mantissa_bits = 3};
  if (type == e2m1) return {.exponent_bits = 2, .mantissa_bits = 1};
  throw std::invalid_argument("the reference has no such conversion for " + to_string(type));
}

std::int64_t bytes_of(DType type) {
  if (type == f32) return 4;
  return type == f16 || type == bf16 ? 2 : 1;
}

double magnitude_of(DType type, const Fields& fields, std::uint32_t bits) {
  const bool is_ieee = type != e4m3 && type != e2m1;
  if ((type == e4m3 && bits == 0x7F) || (is_ieee && bits > fields.infinity())) return kNan;
  if (is_ieee && bits == fields.infinity()) return std::numeric_limits<double>::infinity();
  const std::uint32_t one = 1U << fields.mantissa_bits;
  const auto exponent = static_cast<int>(bits / one);
  const int least = fields.min_exponent() - fields.mantissa_bits;
  return exponent == 0 ? std::ldexp(bits, least)
                       : std::ldexp(one + bits % one, least + exponent - 1);
}

}  // namespace

double decode(DType type, std::uint32_t bits) {
  if (type == e8m0) return bits == 255 ? kNan : std::ldexp(1.0, static_cast<int>(bits) - 127);
  const Fields fields = fields_of(type);
  const double magnitude = magnitude_of(type, fields, bits & (fields.sign() - 1));
  return (bits & fields.sign()) != 0 ? -magnitude : magnitude;
}

std::uint32_t encode(DType type, double value) {
  if (type == e8m0) return std::isnan(value) ? 255 : std::clamp(std::ilogb(value), -127, 127) + 127;
  const Fields fields = fields_of(type);
  const std::uint32_t sign = std::signbit(value) ? fields.sign() : 0;
  std::uint32_t largest = fields.infinity();
  if (type == e4m3) largest = 0x7E;
  if (type == e2m1) largest = 7;
  if (std::isnan(value)) return fields.sign() - 1;
  if (std::isinf(value)) return sign | largest;
  if (value == 0) return sign;

  // Count steps of the spacing at this exponent. A carry moves into the exponent field by itself.
  const int exponent = std::max(std::ilogb(value), fields.min_exponent());
  const double steps = std::nearbyint(std::ldexp(std::abs(value), fields.mantissa_bits - exponent));
  const double bits = std::ldexp(exponent - fields.min_exponent(), fields.mantissa_bits) + steps;
  return sign | static_cast<std::uint32_t>(std::min<double>(bits, largest));
}

std::uint32_t load_bits(DType type, const void* data, std::int64_t index) {
  if (type == e2m1)
    return static_cast<const std::uint8_t*>(data)[index >> 1] >> (index & 1) * 4 & 15;
  std::uint32_t bits = 0;
  std::memcpy(&bits, static_cast<const char*>(data) + index * bytes_of(type), bytes_of(type));
  return bits;
}

void store_bits(DType type, void* data, std::int64_t index, std::uint32_t bits) {
  if (type == e2m1) {
    std::uint8_t& pair = static_cast<std::uint8_t*>(data)[index >> 1];
    pair = (index & 1) == 0 ? (pair & 0xF0) | (bits & 15) : (pair & 15) | bits << 4;
    return;
  }
  std::memcpy(static_cast<char*>(data) + index * bytes_of(type), &bits, bytes_of(type));
}

}  // namespace blockjit::reference
