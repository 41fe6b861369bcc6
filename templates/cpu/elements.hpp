// Any type to f32 and back, a vector at a time. Encoding rounds to nearest even.
#pragma once

#include "templates/cpu/codes.hpp"

namespace blockjit::cpu {

inline bool is_f32(const Encoding& type) { return type.bits == 32; }
inline bool is_f16(const Encoding& type) { return type.bits == 16 && type.exponent_bits == 5; }
inline bool is_bf16(const Encoding& type) { return type.bits == 16 && type.exponent_bits == 8; }
inline bool is_e8m0(const Encoding& type) { return type.mantissa_bits == 0; }

inline Floats load_floats(const float* from) { return deinterleave(load<Floats>(from)); }

inline Floats decode_f16(const char* from) {
  const auto pairs = load<HalfVector<u32>>(from);
  return join(from_f16(convert<u16>(pairs)), from_f16(convert<u16>(pairs >> 16)));
}

inline Floats decode_bf16(const char* from) {
  const auto pairs = load<HalfVector<u32>>(from);
  return join(as_floats(pairs << 16), as_floats(pairs & 0xFFFF0000));
}

inline Floats decode(const Encoding& type, const void* memory) {
  const auto* const from = static_cast<const char*>(memory);
  if (is_f32(type)) return deinterleave(load<Floats>(from));
  if (is_f16(type)) return decode_f16(from);
  if (is_bf16(type)) return decode_bf16(from);
  if (is_e8m0(type)) return deinterleave(decode_e8m0(convert<u32>(load<Bytes>(from))));
  return decode_codes(type, from);
}

/// Whether values may hold a NaN. Processors differ in the NaN that an operation gives, and results
/// must not, so an encoder replaces each with the one that docs/formats.md names.
enum class Nans { none, possible };

inline Floats with_nan_bits(Floats values, u32 bits, Nans nans) {
  if (nans == Nans::none) return values;
  return values != values ? as_floats(Words(bits)) : values;  // NOLINT(misc-redundant-expression)
}

inline Halves encode_f16(Floats values, Nans nans) {
  const Halves bits = to_f16(values);
  if (nans == Nans::none) return bits;
  const auto magnitudes = reinterpret<Vector<short, kVectorLength>>(bits & 0x7FFF);
  return magnitudes > kF16.lowest_special() ? Halves(0x7FFF) : bits;
}

/// In integers, since LLVM's own conversion may become an instruction that flushes subnormals.
inline Halves encode_bf16(Floats values, Nans nans) {
  const Words bits = as_bits(with_nan_bits(values, 0x7FFF0000, nans));
  const Halves kept = high_halves(bits);
  // It rounds up if the dropped bits are over a half. Setting their lowest tips an odd tie over.
  const Halves dropped = low_halves(bits) | (kept & 1);
  return kept + (__builtin_elementwise_sub_sat(dropped, Halves(1)) >> 15);
}

/// A type of one byte is here a scale, and so is not negative. E8M0 rounds down.
inline void encode(const Encoding& type, void* memory, Floats values, Nans nans) {
  auto* const to = static_cast<char*>(memory);
  if (is_f32(type)) {
    store(to, with_nan_bits(interleave(values), 0x7FFFFFFF, nans));
  } else if (is_f16(type)) {
    store(to, encode_f16(values, nans));
  } else if (is_bf16(type)) {
    store(to, encode_bf16(values, nans));
  } else if (is_e8m0(type)) {
    store(to, convert<u8>(high_halves(as_bits(values)) >> 7));
  } else {
    encode_codes(type, to, values, 0);
  }
}

}  // namespace blockjit::cpu
