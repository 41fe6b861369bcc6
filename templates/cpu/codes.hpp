// FP8, FP4 and int8 codes, a vector at a time. The floats decode through f16: see
// `Encoding::f16_gain`.
#pragma once

#include "templates/cpu/f16.hpp"

namespace blockjit::cpu {

/// Decodes the code at the top of each 16 bits, short of its gain. An infinity or a NaN is kept if
/// the type has f16's own exponent, or else if `keeps_nan`.
inline HalfVector<float> decode_top_codes(const Encoding& type, HalfVector<u16> on_top,
                                          bool keeps_nan) {
  using Shorts = HalfVector<short>;
  // An arithmetic shift moves the exponent down into place, and leaves the sign where it is.
  const auto shift = static_cast<short>(kF16.exponent_bits - type.exponent_bits);
  const auto magnitude =
      static_cast<u16>(type.magnitude_mask() << (kF16.mantissa_bits - type.mantissa_bits));
  auto bits =
      reinterpret<HalfVector<u16>>(reinterpret<Shorts>(on_top) >> shift) & (0x8000 | magnitude);
  if (keeps_nan && type.has_nan && !type.has_infinity) {
    bits |= reinterpret<HalfVector<u16>>((bits & magnitude) == magnitude);
  }
  return from_f16(bits);
}

inline Floats decode_short_of_gain(const Encoding& type, const char* from, bool keeps_nan) {
  if (type.is_integer()) {
    const auto pairs = convert<int>(load<HalfVector<short>>(from));
    return join(convert<float>(pairs << 24 >> 24), convert<float>(pairs >> 8));
  }
  if (type.bits == 4) {
    const auto pairs = convert<u16>(load<HalfVector<u8>>(from));
    return join(decode_top_codes(type, pairs << 12, keeps_nan),
                decode_top_codes(type, pairs << 8, keeps_nan));
  }
  const auto pairs = load<HalfVector<u16>>(from);
  return join(decode_top_codes(type, pairs << 8, keeps_nan),
              decode_top_codes(type, pairs, keeps_nan));
}

inline Floats decode_codes(const Encoding& type, const char* from) {
  return decode_short_of_gain(type, from, true) * type.f16_gain();
}

/// For hot loops: the values over `f16_gain`, with a NaN perhaps turned into a number. Such a loop
/// also shows its codes to a `SpecialWatch`.
inline Floats decode_quickly(const Encoding& type, const char* from) {
  return decode_short_of_gain(type, from, false);
}

inline bool quick_decoding_loses_nan(const Encoding& type) {
  return type.has_nan && !type.has_infinity;
}

/// Notices whether any of a run of codes is a NaN or an infinity, in two instructions a vector.
class SpecialWatch {
 public:
  void add(const Encoding& type, const char* codes) {
    if (type.has_nan) highest_ = __builtin_elementwise_max(highest_, load<Bytes>(codes) | 0x80);
  }

  [[nodiscard]] bool saw_one(const Encoding& type) const {
    if (!type.has_nan) return false;
    return __builtin_reduce_or(highest_ >= static_cast<u8>(type.lowest_special() | 0x80)) != 0;
  }

 private:
  Bytes highest_ = 0;
};

/// The low byte of each element, for values from 0 to 127. Clamping changes none of them, but lets
/// LLVM use a saturating pack, which needs no mask.
inline Bytes narrow_to_bytes(Words words) {
  using Shorts = Vector<short, kVectorLength>;
  const Shorts above =
      __builtin_elementwise_max(reinterpret<Shorts>(low_halves(words)), Shorts(-128));
  return convert<u8>(__builtin_elementwise_min(above, Shorts(127)));
}

/// E2M1's code is min(2x, x + 2, x / 2 + 4), rounded. Adding a number whose last mantissa bit is
/// worth 1/2, 1 or 2 leaves each of those in the low byte of a sum.
inline Words round_to_e2m1(Floats magnitudes) {
  using SumBytes = Vector<u8, sizeof(Floats)>;
  const auto by_halves = reinterpret<SumBytes>(magnitudes + 0x1p22F);
  const auto by_ones = reinterpret<SumBytes>(magnitudes + (0x1p23F + 2));
  const auto by_twos = reinterpret<SumBytes>(magnitudes + (0x1p24F + 8));
  return reinterpret<Words>(
      __builtin_elementwise_min(__builtin_elementwise_min(by_halves, by_ones), by_twos));
}

/// `signs` has every bit set for a negative element. A magnitude that is too large saturates, and
/// so does a NaN.
inline void encode_codes(const Encoding& type, char* to, Floats magnitudes, Bytes signs) {
  const Floats in_range = at_most(magnitudes, type.largest);
  if (type.is_integer()) {
    // The addend's last mantissa bit is worth 1, so the sum's low bits are the rounded magnitude.
    store(to, (narrow_to_bytes(as_bits(in_range + 0x1p23F)) ^ signs) - signs);
  } else if (type.bits == 4) {
    const auto pairs =
        reinterpret<HalfVector<u16>>(narrow_to_bytes(round_to_e2m1(in_range)) | (signs & 8));
    store(to, convert<u8>(pairs | pairs >> 4));
  } else {
    store(to, narrow_to_bytes(round_to_code(in_range, type)) | (signs & 0x80));
  }
}

}  // namespace blockjit::cpu
