// Decodes 16 codes at a time by table lookups. Every result is exact, and a NaN stays a NaN.
#pragma once

#include "templates/arm/instructions.hpp"

namespace blockjit::arm {

/// 16 values in bf16. A lookup gives bytes, so the two bytes of each are in separate registers.
struct SplitBf16 {
  U8x16 low;
  U8x16 high;

  /// Values 0 and 2 of each 32-bit lane, or values 1 and 3. They stay in that lane.
  template <int kParity>
  [[nodiscard]] U32x4 in_lanes() const {
    return reinterpret<U32x4>(trn<kParity>(low, high));
  }
  /// The first eight values in order, or the last eight.
  template <int kHalf>
  [[nodiscard]] U32x4 in_order() const {
    return reinterpret<U32x4>(zip<kHalf>(low, high));
  }
};

/// The first and the second bf16 of each lane.
inline F32x4 first_bf16(U32x4 pairs) { return as_floats(pairs << 16); }
inline F32x4 second_bf16(U32x4 pairs) { return as_floats(pairs & 0xFFFF0000); }

/// The two tables of bytes for one table of bf16.
inline U8x16 low_bytes(Vector<u16, 16> table) { return convert<u8>(table); }
inline U8x16 high_bytes(Vector<u16, 16> table) { return convert<u8>(table >> 8); }

/// A normal code only needs its exponent's bias changed, from 7 to 127. Adding 1 to a magnitude
/// wraps NaN around to 0, beside the subnormals, so that one table holds all the other cases.
inline SplitBf16 e4m3_to_bf16(U8x16 codes) {
  const U8x16 normal_high{60, 61, 62, 63, 64, 65, 66, 67, 60, 61, 62, 63, 64, 65, 66, 67};
  // NaN, and then 0 to 14 times 2^-9.
  const Vector<u16, 16> lowest{0x7FC0, 0x0000, 0x3B00, 0x3B80, 0x3BC0, 0x3C00, 0x3C20, 0x3C40,
                               0x3C60, 0x3C80, 0x3C90, 0x3CA0, 0x3CB0, 0x3CC0, 0x3CD0, 0x3CE0};
  const U8x16 index = (codes + 1) & 0x7F;
  const U8x16 high = tbx(tbl(normal_high, codes >> 4), high_bytes(lowest), index);
  return {.low = tbx(codes << 4, low_bytes(lowest), index), .high = (high & 0x7F) | (codes & 0x80)};
}

constexpr u8 kE4m3Nan = 0x7F;

/// NVFP4's scales have no sign, so that bit is free to mark a NaN, which becomes 0xFF.
inline U8x16 with_marked_nans(U8x16 scales) {
  return scales | reinterpret<U8x16>(scales == kE4m3Nan);
}

/// The ratio of E4M3's least normal value to bf16's.
constexpr float kSmallBf16Gain = 0x1p120F;

/// Eight NVFP4 scales, divided by `kSmallBf16Gain`. A subnormal scale gives a subnormal bf16, and
/// the mark of a NaN extends into an exponent of all ones.
inline U32x4 small_bf16_of_scales(Vector<signed char, 8> marked) {
  return reinterpret<U32x4>(convert<u16>(marked) << 4);
}

/// The byte is bf16's exponent. One mantissa bit makes 0 into 2^-127, and 255 into a NaN.
inline SplitBf16 e8m0_to_bf16(U8x16 codes) {
  // For 255, and then for 0 to 14.
  const U8x16 low{0xC0, 0x40, 0x80, 0, 0x80, 0, 0x80, 0, 0x80, 0, 0x80, 0, 0x80, 0, 0x80, 0};
  return {.low = tbx(codes << 7, low, codes + 1), .high = codes >> 1};
}

/// Each byte of `codes` holds one code.
inline SplitBf16 e2m1_to_bf16(U8x16 codes) {
  const Vector<u16, 16> values{0x0000, 0x3F00, 0x3F80, 0x3FC0, 0x4000, 0x4040, 0x4080, 0x40C0,
                               0x8000, 0xBF00, 0xBF80, 0xBFC0, 0xC000, 0xC040, 0xC080, 0xC0C0};
  return {.low = tbl(low_bytes(values), codes), .high = tbl(high_bytes(values), codes)};
}

/// E2M1's values times this are integers.
constexpr float kE2m1IntegerGain = 2;

inline U32x4 e2m1_to_int8(U8x16 codes) {
  const Vector<signed char, 16> values{0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};
  return reinterpret<U32x4>(tbl(reinterpret<U8x16>(values), codes));
}

}  // namespace blockjit::arm
