#include "codegen/x86/lookup_decoder.hpp"

#include <bit>
#include <cmath>

#include "codegen/x86/elements.hpp"

namespace blockjit::x86 {
namespace {

using Words = std::array<std::uint16_t, 32>;

float e2m1_value(int code) {
  constexpr std::array kMagnitudes{0.0F, 0.5F, 1.0F, 1.5F, 2.0F, 3.0F, 4.0F, 6.0F};
  return (code & 8) == 0 ? kMagnitudes.at(code & 7) : -kMagnitudes.at(code & 7);
}

float e4m3_magnitude(int code) {
  if (code == 0x7F) return NAN;
  const int exponent = code >> 3;
  const int significand = (code & 7) + (exponent == 0 ? 0 : 8);
  return std::ldexp(static_cast<float>(significand), std::max(exponent, 1) - 10);
}

/// For a value that bf16 holds exactly.
std::uint16_t bf16_bits(float value) { return std::bit_cast<std::uint32_t>(value) >> 16; }

/// Looks up the low and the high byte of a code's bf16 separately. Each table has 128 entries, one
/// for each magnitude, and so takes two registers.
class Fp8ToBf16Decoder final : public LookupDecoder {
 public:
  Fp8ToBf16Decoder(Assembler& as, bool along_k) : LookupDecoder(as), along_k_(along_k) {}

  [[nodiscard]] int vectors() const override { return 2; }

  void begin() override {
    for (int index = kLowBytes; index < kSigns; ++index) {
      Bytes bytes{};
      for (int i = 0; i < std::ssize(bytes); ++i) {
        bytes[i] = bf16_bits(e4m3_magnitude(index % 2 * 64 + i)) >> (index < kHighBytes ? 0 : 8);
      }
      as().vmovaps(table(index), as().constant(bytes));
    }
    as().vmovaps(table(kSigns), as().splat(0x80808080));
    if (along_k_) return;
    as().vmovaps(table(kOrder), as().constant(kEvenWordsFirst));
  }

  void two(const std::array<Vector, 2>& weights, const RegExp& quad, int /*first*/,
           const Vector& temp) override {
    constexpr int kFirstOrSecondAndThird = 0xF8;
    const Vector& low = temp;
    const Vector& high = weights[1];
    as().vmovups(low, ptr[quad]);
    if (!along_k_) as().vpshufb(low, low, table(kOrder));
    as().vmovaps(high, low);
    as().vpermi2b(high, table(kHighBytes), table(kHighBytes + 1));
    as().vpternlogd(high, low, table(kSigns), kFirstOrSecondAndThird);
    as().vpermi2b(low, table(kLowBytes), table(kLowBytes + 1));
    as().vpunpcklbw(weights[0], low, high);
    as().vpunpckhbw(weights[1], low, high);
  }

 private:
  enum Table { kLowBytes = 0, kHighBytes = 2, kSigns = 4, kOrder = 5 };

  bool along_k_;
};

/// `vpermw` indexes by 5 bits, and a code has 4. The table is stored twice, so the fifth bit does
/// not matter and needs no mask.
class Fp4ToBf16Decoder final : public LookupDecoder {
 public:
  using LookupDecoder::LookupDecoder;

  [[nodiscard]] int vectors() const override { return 4; }

  void begin() override {
    Words words{};
    for (int i = 0; i < std::ssize(words); ++i) words[i] = bf16_bits(e2m1_value(i));
    as().vmovaps(table(0), as().constant(std::bit_cast<Bytes>(words)));
  }

  void two(const std::array<Vector, 2>& weights, const RegExp& quad, int first,
           const Vector& /*temp*/) override {
    as().vmovups(weights[0], ptr[quad]);
    as().vpsrlw(weights[1], weights[0], 4 * first + 4);
    if (first != 0) as().vpsrlw(weights[0], weights[0], 4 * first);
    for (const Vector& codes : weights) as().vpermw(codes, codes, table(0));
  }
};

/// `vpermps` indexes by the low 4 bits of each lane, which is exactly one code.
class Fp4ToF32Decoder final : public LookupDecoder {
 public:
  using LookupDecoder::LookupDecoder;

  [[nodiscard]] int vectors() const override { return 8; }

  void begin() override { as().vmovaps(table(0), as().constant(e2m1_floats())); }

  void two(const std::array<Vector, 2>& weights, const RegExp& quad, int first,
           const Vector& /*temp*/) override {
    as().vmovups(weights[0], ptr[quad]);
    as().vpsrld(weights[1], weights[0], 4 * first + 4);
    if (first != 0) as().vpsrld(weights[0], weights[0], 4 * first);
    for (const Vector& codes : weights) as().vpermps(codes, codes, table(0));
  }
};

/// bf16 weights are pairs already. A quad is one vector, and the next quad follows it.
class Bf16Loader final : public LookupDecoder {
 public:
  using LookupDecoder::LookupDecoder;

  [[nodiscard]] int vectors() const override { return 1; }

  void begin() override {}

  void two(const std::array<Vector, 2>& weights, const RegExp& quad, int /*first*/,
           const Vector& /*temp*/) override {
    as().vmovups(weights[0], ptr[quad]);
    as().vmovups(weights[1], ptr[quad + kLineBytes]);
  }
};

}  // namespace

std::unique_ptr<LookupDecoder> make_lookup_decoder(Assembler& as, const Geometry& geometry) {
  if (geometry.loop.has_plain_weights) return std::make_unique<Bf16Loader>(as);
  if (!geometry.loop.has_fp4_weights)
    return std::make_unique<Fp8ToBf16Decoder>(as, geometry.loop.lanes_along_k);
  if (geometry.loop.uses_bf16) return std::make_unique<Fp4ToBf16Decoder>(as);
  return std::make_unique<Fp4ToF32Decoder>(as);
}

Bytes e2m1_floats() {
  std::array<float, 16> values{};
  for (int code = 0; code < std::ssize(values); ++code) values[code] = e2m1_value(code);
  return std::bit_cast<Bytes>(values);
}

}  // namespace blockjit::x86
