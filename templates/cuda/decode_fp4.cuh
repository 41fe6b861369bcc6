// Decodes FP4 codes and their scales to kMath, a 16-bit type, for tensor cores that have no FP4. A
// code times its scale is exact in bf16, and for NVFP4 in f16 too.

// The eight magnitudes of E2M1 as kMath, times some power of two: a table of their low bytes, and
// one of their high bytes. Scales are multiplied by `scale_factor`, and the accumulators by
// `undo_factor`.
struct Magnitudes {
  u64 low_bytes;
  u64 high_bytes;
  float scale_factor;
  float undo_factor;
};
// In f16, every low byte is zero.
constexpr Magnitudes kInF16{0, 0x464442403E3C3800, 1, 1};
// Times 2^-128 in bf16, every high byte is zero, which saves a lookup. The scales make up as much
// of that as they can without overflowing.
constexpr Magnitudes kTinyInBf16{0xC080604030201000, 0, 0x1p119F, 0x1p9F};
// MXFP4's scales span all of bf16's range. With a quarter of each value, no product overflows, and
// the smallest is still exact as a subnormal.
constexpr Magnitudes kQuarterInBf16{0xC0804000C0800000, 0x3F3F3F3F3E3E3E00, 1, 4};
constexpr Magnitudes kMagnitudes = kMath == f16  ? kInF16
                                   : B::kIsNvfp4 ? kTinyInBf16
                                                 : kQuarterInBf16;

// Scales `2 * which` and the next, of the four in `word`, as a pair.
template <typename F>
INLINE u32 fp4_scale_pair(u32 word, int which) {
  if constexpr (F::kIsNvfp4) {
    constexpr float kFactor = kMagnitudes.scale_factor;
    const u32 pair = e4m3_pair<kMath>(word, which);
    return kFactor == 1 ? pair : multiply_pairs<kMath>(pair, to_pair<kMath>(kFactor, kFactor));
  } else {
    return to_pair<bf16>(decode<e8m0>(word >> 16 * which), decode<e8m0>(word >> 16 * which + 8));
  }
}

// One half of a pair, twice. ptxas folds this into a multiply.
INLINE u32 both_halves(u32 pair, int which) {
  u16 low;
  u16 high;
  asm("mov.b32 {%0, %1}, %2;" : "=h"(low), "=h"(high) : "r"(pair));
  asm("mov.b32 %0, {%1, %1};" : "=r"(pair) : "h"(which == 0 ? low : high));
  return pair;
}

// Looks codes up in kMagnitudes, which it keeps in registers. A whole warp must construct it.
class Fp4Table {
 public:
  // The four codes in the low half of `codes`, as two pairs.
  INLINE void decode_four(u32 codes, u32* pairs) const {
    constexpr u64 kLow = kMagnitudes.low_bytes;
    constexpr u64 kHigh = kMagnitudes.high_bytes;
    const u32 indices = codes & 0x7777;
    const u32 low = kLow == 0 ? 0 : permute(low_table_, kLow >> 32, indices);
    const u32 negative_high =
        kHigh == 0 ? kSigns : permute(high_table_, kHigh >> 32 | kSigns, indices);
    // A code's sign bit makes `permute` copy the top bit of the table's byte, which is 0.
    const u32 is_positive = permute(ones_, ones_, codes);
    const u32 high = negative_high - is_positive * 0x80;
    pairs[0] = permute(low, high, 0x5140);
    pairs[1] = permute(low, high, 0x7362);
  }

  INLINE void decode_eight(u32 codes, u32* pairs) const {
    if constexpr (kMath == f16 && __CUDA_ARCH__ >= 1000) {
#pragma unroll
      for (int i = 0; i < 4; ++i) pairs[i] = e2m1_pair<f16>(codes, i);
    } else {
      decode_four(codes, pairs);
      decode_four(codes >> 16, pairs + 2);
    }
  }

 private:
  static constexpr u32 kSigns = 0x80808080;

  // Hides that a value is constant. Otherwise ptxas makes it again before every use.
  INLINE static u32 in_register(u32 value) {
    if constexpr (A::kElement != e2m1 && B::kElement != e2m1) return value;
    return __shfl_xor_sync(~0U, value + threadIdx.x, 1) - (threadIdx.x ^ 1);
  }

  u32 ones_ = in_register(0x01010101);
  u32 low_table_ = in_register(static_cast<u32>(kMagnitudes.low_bytes));
  u32 high_table_ = in_register(static_cast<u32>(kMagnitudes.high_bytes) | kSigns);
};
