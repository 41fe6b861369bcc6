// Weights that are packed for a GPU. They have three parts:
//
// 1. A 64-bit *tag*, which stands for their type, shape and layout. The host cannot read it
//    during a call, so the kernel compares it, and gives NaN if it is wrong.
// 2. From `kRowFactorsOffset`, a float for each row: NaN if the row has a NaN, and otherwise 1. One
//    such code makes its whole column of outputs NaN, so the main loop need not look for any.
// 3. The codes. Where `wgmma` multiplies them, they are dense rows. Elsewhere they are in *fragment
//    order*, so that one 16-byte load gives a lane its operands for several `mma.sync`.
//
// Fragment order has *bands* of 16 rows, and each band has *steps* of 128 columns, padded with
// zeros. A lane of quad g and place t takes columns 8t to 8t + 7 of each *slab* of 32, from rows g
// and g + 8. A step holds 16 bytes for each lane in turn, then the next 16 bytes of each.
#pragma once

#include "templates/common/basics.hpp"

namespace blockjit::common {

inline constexpr int kRowFactorsOffset = 64;
inline constexpr int kBandRows = 16;
inline constexpr int kPackedStep = 128;

/// The bytes of one step of one band, for codes of `bits`.
BLOCKJIT_SHARED constexpr int band_step_bytes(int bits) {
  return kBandRows * kPackedStep * bits / 8;
}

/// Where the 8 codes from (row, col) lie in fragment order. They take `bits` bytes.
BLOCKJIT_SHARED constexpr i64 fragment_offset(int bits, i64 k, i64 row, i64 col) {
  const i64 step = row / kBandRows * ceil_div<i64>(k, kPackedStep) + col / kPackedStep;
  const i64 lane = row % 8 * 4 + col % 32 / 8;
  const i64 in_lane = (col % kPackedStep / 32 * 2 + row % kBandRows / 8) * bits;
  return step * band_step_bytes(bits) + in_lane / 16 * 512 + lane * 16 + in_lane % 16;
}

/// Eight FP4 codes also have their bits rearranged. This returns codes `2 * which` and the next as
/// two bf16 values, each its code's value times 2^-126, by shifts and masks alone.
BLOCKJIT_SHARED constexpr u32 packed_fp4_pair(u32 word, int which) {
  constexpr u32 kFields = 0x81C081C0;  // The sign, two bits of exponent and one of mantissa.
  if (which == 0) return word & kFields;
  if (which == 1) return (word >> 4 | word << 28) & kFields;
  if (which == 2) return word << 6 & kFields;
  // The bits that are left are not in one piece.
  return (word << 2 & 0x80C080C0) | (word >> 6 & 0x01000100);
}

/// The same eight codes as plain nibbles.
BLOCKJIT_SHARED constexpr u32 unpacked_fp4_word(u32 word) {
  u32 nibbles = 0;
  for (int i = 0; i < 8; ++i) {
    const u32 half = packed_fp4_pair(word, i / 2) >> 16 * (i % 2);
    nibbles |= ((half >> 12 & 8) | (half >> 6 & 7)) << 4 * i;
  }
  return nibbles;
}

}  // namespace blockjit::common
