// Decodes NVFP4 or MXFP4 weights for sm90a_main_loop_weight_only.cuh. A code times its scale is
// exact in the activations' type, so the scales are applied to the weights, and the tensor cores
// sum over all of K.

constexpr Type kMath = A::kElement;
constexpr bool kScalesSums = false;
constexpr int kScaleWidth = B::kIsNvfp4 ? 16 : 32;
constexpr int kScalesInStep = kStep / kScaleWidth;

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
constexpr float kUndoFactor = kMagnitudes.undo_factor;

// A step's scales as kMath, row by row. The warps that load them also decode them, since the four
// lanes of a quad would each do so again. scale_bytes in codegen/cuda/sm90_tiling.cpp gives its
// size.
class TallScales {
  // Scales are moved in *words* of four.
  static constexpr int kWordsInRow = kScalesInStep / 4;
  static constexpr int kTurns = kTall * kWordsInRow / 32;

 public:
  // By one warp. Past the edges, where elements are zero, the last scale repeats.
  INLINE void fill(const TileRows& source, int step, Barrier&) {
    const RawMatrix& scales = source.scales;
    const u32 col = step * kScalesInStep + lane() % kWordsInRow * 4;
    const bool are_words =
        (step + 1) * kScalesInStep <= kScaleCols<B> &&
        reinterpret_cast<u64>(scales.data) % 4 == 0 &&
        (B::kSwizzleRows != 0 || (scales.col_stride == 1 && scales.row_stride % 4 == 0));
    if (are_words) {
      copy<least(kTurns, 8)>(source, [&](u32 row) {
        // The later steps' scales come along, so that few loads wait for memory.
        u32 word;
        asm volatile("ld.global.L2::256B.b32 %0, [%1];"
                     : "=r"(word)
                     : "l"(scale_address<B>(scales, row, col)));
        return word;
      });
    } else {
      copy<2>(source, [&](u32 row) {
        u32 word = 0;
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          word |=
              load_bits<B::kScale>(scale_address<B>(scales, row, min(col + i, kScaleCols<B> - 1U)))
              << 8 * i;
        }
        return word;
      });
    }
  }

  // Two scales in each word.
  struct alignas(least(2 * kScalesInStep, 16)) Row {
    u32 pairs[kScalesInStep / 2];
  };
  INLINE const Row& row(u32 index) const { return rows_[index]; }

 private:
  // Each lane starts kInFlight loads before it uses any.
  template <int kInFlight, typename Load>
  INLINE void copy(const TileRows& source, const Load& load_word) {
#pragma unroll 1
    for (int first = lane(); first < 32 * kTurns; first += 32 * kInFlight) {
      u32 words[kInFlight];
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        const u32 down = (first + 32U * i) / kWordsInRow;
        words[i] = load_word(source.clamped(down));
      }
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        reinterpret_cast<uint2*>(rows_)[first + 32 * i] = {decode_two(words[i], 0),
                                                           decode_two(words[i], 1)};
      }
    }
  }

  INLINE static u32 decode_two(u32 word, int which) {
    if constexpr (B::kIsNvfp4) {
      const u32 halves = e4m3_pair<f16>(word, which);
      if constexpr (kMath == f16) return halves;
      constexpr float kFactor = kMagnitudes.scale_factor;
      return to_pair<bf16>(decode<f16>(halves) * kFactor, decode<f16>(halves >> 16) * kFactor);
    } else {
      return to_pair<bf16>(decode<e8m0>(word >> 16 * which), decode<e8m0>(word >> 16 * which + 8));
    }
  }

  alignas(16) Row rows_[kTall];
};

class Decoder {
 public:
  // A row's codes of one chunk. The lanes of a quad read the same ones, and each takes its own byte
  // of every word.
  using Codes = uint4;

  // One step of the row that a lane has among the 8 from `first_row`.
  struct Row {
    const u8* codes;
    TallScales::Row scales;

    INLINE Row(const Operand<TallScales>& weights, u32 first_row)
        : codes(weights.codes + first_row * kWeightBytes),
          scales(weights.scales.row(first_row + lane() / 4)) {}

    INLINE Codes load(int chunk) const {
      return *reinterpret_cast<const Codes*>(codes +
                                             swizzled<kWeightBytes>(lane() / 4, chunk * 16));
    }

    INLINE static float sum_scale() { return 1; }
  };

  INLINE Chunk decode(const Row& row, const Codes& codes, int chunk) const {
    Chunk result;
    decode_four(permute(codes.x, codes.y, own_bytes_), scale_of(row, chunk * kChunk),
                &result.pairs[0]);
    decode_four(permute(codes.z, codes.w, own_bytes_), scale_of(row, chunk * kChunk + 16),
                &result.pairs[2]);
    return result;
  }

 private:
  static constexpr u32 kSigns = 0x80808080;

  // The four codes in the low half of `codes`.
  INLINE void decode_four(u32 codes, u32 scale, u32* pairs) const {
    constexpr u64 kLow = kMagnitudes.low_bytes;
    constexpr u64 kHigh = kMagnitudes.high_bytes;
    const u32 indices = codes & 0x7777;
    const u32 low = kLow == 0 ? 0 : permute(low_table_, kLow >> 32, indices);
    const u32 negative_high =
        kHigh == 0 ? kSigns : permute(high_table_, kHigh >> 32 | kSigns, indices);
    // A code's sign bit makes `permute` copy the top bit of the table's byte, which is 0.
    const u32 is_positive = permute(ones_, ones_, codes);
    const u32 high = negative_high - is_positive * 0x80;
    pairs[0] = multiply_pairs<kMath>(permute(low, high, 0x5140), scale);
    pairs[1] = multiply_pairs<kMath>(permute(low, high, 0x7362), scale);
  }

  INLINE static u32 scale_of(const Row& row, int col) {
    return both_halves(row.scales.pairs[col / kScaleWidth / 2], col / kScaleWidth % 2);
  }

  // One half of a pair, twice. ptxas folds this into the multiply.
  INLINE static u32 both_halves(u32 pair, int which) {
    u16 halves[2];
    asm("mov.b32 {%0, %1}, %2;" : "=h"(halves[0]), "=h"(halves[1]) : "r"(pair));
    asm("mov.b32 %0, {%1, %1};" : "=r"(pair) : "h"(halves[which]));
    return pair;
  }

  // Hides that a value is constant. Otherwise ptxas makes it again before every use.
  INLINE static u32 in_register(u32 value) {
    return __shfl_xor_sync(~0U, value + lane(), 1) - (lane() ^ 1);
  }

  u32 own_bytes_ = 0x40 + 0x11 * (lane() % 4);
  u32 ones_ = in_register(0x01010101);
  u32 low_table_ = in_register(static_cast<u32>(kMagnitudes.low_bytes));
  u32 high_table_ = in_register(static_cast<u32>(kMagnitudes.high_bytes) | kSigns);
};
