// How each element type decodes and encodes. Encoding rounds to nearest even. The GPU's own NaN has
// every bit set but the sign, which is what docs/formats.md asks of results, so none is replaced.

// Builds a word from the 8 bytes of `low` and `high`. Each nibble of `selector` picks one byte.
// With 8 added to the nibble, the result is that byte's top bit, repeated 8 times.
INLINE u32 permute(u32 low, u32 high, u32 selector) {
  u32 result;
  asm("prmt.b32 %0, %1, %2, %3;" : "=r"(result) : "r"(low), "r"(high), "r"(selector));
  return result;
}

// A *pair* is two f16 or bf16 values in a word, the first in the low half.
template <Type kHalf>
INLINE u32 multiply_pairs(u32 first, u32 second) {
  constexpr u32 kMinusZeros = 0x80008000;  // sm_80 has no plain multiply for bf16.
  u32 result;
  if constexpr (kHalf == f16) {
    asm("mul.rn.f16x2 %0, %1, %2;" : "=r"(result) : "r"(first), "r"(second));
  } else {
    asm("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(result) : "r"(first), "r"(second), "r"(kMinusZeros));
  }
  return result;
}

template <Type kHalf>
INLINE u32 to_pair(float first, float second) {
  u32 pair;
  if constexpr (kHalf == f16) {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  } else {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  }
  return pair;
}

INLINE float from_f16(u16 bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

// Codes `2 * which` and the next, of the four in `codes`. They are exact in either half type.
template <Type kHalf, bool kMayBeNan = true>
INLINE u32 e4m3_pair(u32 codes, int which) {
#if __CUDA_ARCH__ >= 890
  if constexpr (kHalf == f16 || kMayBeNan) {
    u32 pair;
    u16 halves[2];  // Unlike a shift, this costs no instruction.
    asm("mov.b32 {%0, %1}, %2;" : "=h"(halves[0]), "=h"(halves[1]) : "r"(codes));
    asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(pair) : "h"(halves[which]));
    if constexpr (kHalf == f16) return pair;
    // The hardware converts FP8 only to f16. A code has 4 significant bits, so the top half of its
    // f32 is exact, and a NaN stays one.
    return permute(__float_as_uint(from_f16(pair)), __float_as_uint(from_f16(pair >> 16)), 0x7632);
  }
#endif
  // Moved into the fields of the 16-bit type, a code is its value over a power of two, which the
  // multiply restores. Adding 1 to a magnitude carries into its top bit only for a NaN.
  const u32 extended = permute(codes, 0, which == 0 ? 0x9180 : 0xB3A2);
  const u32 small = kHalf == f16 ? extended << 7 & 0xBF80BF80 : extended << 4 & 0x87F087F0;
  const u32 carries = (codes & 0x7F7F7F7F) + 0x01010101;
  const u32 nans = !kMayBeNan ? 0 : permute(carries, 0, which == 0 ? 0x9988 : 0xBBAA);
  return multiply_pairs<kHalf>(small | nans, kHalf == f16 ? 0x5C005C00 : 0x7B807B80);
}

// The same for the eight nibbles of `codes`.
template <Type kHalf>
INLINE u32 e2m1_pair(u32 codes, int which) {
#if __CUDA_ARCH__ >= 1000
  if constexpr (kHalf == f16) {
    u32 pair;
    asm("{ .reg .b8 two; mov.b32 {two, _, _, _}, %1; cvt.rn.f16x2.e2m1x2 %0, two; }"
        : "=r"(pair)
        : "r"(codes >> 8 * which));
    return pair;
  }
#endif
  // `permute` serves as a table of 8 entries, for the high and the low byte of each magnitude.
  const u32 four = codes >> 16 * (which / 2);
  const u32 indices = four & 0x7777;
  const u32 high = kHalf == f16 ? permute(0x3E3C3800, 0x46444240, indices)
                                : permute(0x3F3F3F00, 0x40404040, indices);
  const u32 low = kHalf == f16 ? 0 : permute(0xC0800000, 0xC0804000, indices);
  const u32 signs = permute(four << 4, four, 0x5140) & 0x80808080;
  return permute(low, high | signs, which % 2 == 0 ? 0x5140 : 0x7362);
}

// Any FP8 code as the f16 that is its value over Encoding::f16_gain.
template <Type kType>
INLINE u32 fp8_as_f16(u32 code) {
  constexpr Encoding kCode = encoding_of(kType);
  constexpr Encoding kF16 = encoding_of(f16);
  const u32 magnitude = code & kCode.magnitude_mask();
  const u32 special = magnitude >= kCode.lowest_special() ? kF16.lowest_special() : 0;
  return (code & 0x80) << 8 | magnitude << (kF16.mantissa_bits - kCode.mantissa_bits) | special;
}

// The element in the low bits of `bits`.
template <Type kType>
INLINE float decode(u32 bits) {
  if constexpr (kType == f32) {
    return __uint_as_float(bits);
  } else if constexpr (kType == bf16) {
    return __uint_as_float(bits << 16);
  } else if constexpr (kType == f16) {
    return from_f16(bits);
  } else if constexpr (kType == e4m3) {
    return decode<f16>(e4m3_pair<f16>(bits, 0));
  } else if constexpr (kType == e2m1) {
    return decode<f16>(e2m1_pair<f16>(bits, 0));
  } else if constexpr (kType == e8m0) {
    return decode_e8m0(bits & 0xFF);
  } else {
    static_assert(bits_of(kType) == 8);
    return decode<f16>(fp8_as_f16<kType>(bits)) * encoding_of(kType).f16_gain();
  }
}

// For any FP8 type, with no instruction of its own.
template <Type kType>
INLINE u32 fp8_code(float value) {
  constexpr Encoding kCode = encoding_of(kType);
  const u32 magnitude = round_to_code(at_most(fabsf(value), kCode.largest), kCode);
  return magnitude & kCode.magnitude_mask() | __float_as_uint(value) >> 24 & 0x80;
}

// Adding 1.5 * 2^23 rounds to an integer, and leaves it in the low bits in two's complement.
INLINE u32 int8_code(float value) {
  constexpr float kLargest = encoding_of(int8).largest;
  return __float_as_uint(at_least(at_most(value, kLargest), -kLargest) + 0x1.8p23F) & 0xFF;
}

// The code is min(2x, x + 2, x / 2 + 4, 7). Adding 2^23 rounds each of those into its low bits.
INLINE u32 e2m1_code(float value) {
  constexpr u32 kZero = 0x4B000000;
  const float magnitude = fabsf(value);
  const u32 by_halves = __float_as_uint(fmaf(magnitude, 2, 0x1p23F));
  const u32 by_ones = __float_as_uint(magnitude + (0x1p23F + 2));
  const u32 by_twos = __float_as_uint(fmaf(magnitude, 0.5F, 0x1p23F + 4));
  const u32 code = min(min(min(by_halves, by_ones), by_twos), kZero + 7) - kZero;
  return code + (__float_as_uint(value) >> 31) * 8;
}

// Two elements of a type of 16 bits or fewer, the first in the low bits. Codes saturate.
template <Type kType>
INLINE u32 encode_two(float first, float second) {
  if constexpr (kType == e2m1) {
#if __CUDA_ARCH__ >= 1000
    u32 codes;
    asm("{ .reg .b8 two; cvt.rn.satfinite.e2m1x2.f32 two, %1, %2; cvt.u32.u8 %0, two; }"
        : "=r"(codes)
        : "f"(second), "f"(first));
    return codes;
#else
    return e2m1_code(first) + e2m1_code(second) * 16;
#endif
#if __CUDA_ARCH__ >= 890
  } else if constexpr (kType == e4m3) {
    u16 codes;
    asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(codes) : "f"(second), "f"(first));
    return codes;
#endif
  } else if constexpr (kType == int8) {
    return int8_code(first) | int8_code(second) << 8;
  } else if constexpr (bits_of(kType) == 8) {
    return fp8_code<kType>(first) | fp8_code<kType>(second) << 8;
  } else {
    return to_pair<kType>(first, second);
  }
}

// E8M0 rounds down.
template <Type kType>
INLINE u32 encode(float value) {
  if constexpr (kType == f32) {
    return __float_as_uint(value);
  } else if constexpr (kType == e8m0) {
    return __float_as_uint(value) >> 23;
  } else {
    return encode_two<kType>(value, 0);
  }
}
