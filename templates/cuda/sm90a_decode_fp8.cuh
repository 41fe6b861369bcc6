// Decodes FP8 weights for sm90a_main_loop_weight_only.cuh. A code times an f32 scale does not fit
// 16 bits, so the scales are applied to each step's sums.

using TallScales = StepScales<B, kTall>;
constexpr bool kScalesSums = true;
constexpr float kUndoFactor = 1;

class Decoder {
 public:
  // A lane's codes of one chunk, two in each word.
  struct Codes {
    u32 twos[kChunk / 8];
  };

  // One step of the row that a lane has among the 8 from `first_row`.
  class Row {
   public:
    INLINE Row(const Operand<TallScales>& weights, u32 first_row)
        : codes_(weights.codes + first_row * kWeightBytes + lane() % 4 * 2),
          scale_(weights.scales.at(first_row, lane() / 4)) {}

    INLINE Codes load(int chunk) const {
      Codes codes;
#pragma unroll
      for (int i = 0; i < kChunk / 8; ++i) {
        codes.twos[i] = *reinterpret_cast<const u16*>(
            codes_ + swizzled<kWeightBytes>(lane() / 4, chunk * kChunk + i / 2 * 16) + i % 2 * 8);
      }
      return codes;
    }

    INLINE float sum_scale() const { return scale_; }

   private:
    const u8* codes_;
    float scale_;
  };

  INLINE static Chunk decode(const Row&, const Codes& codes, int /*chunk*/) {
    Chunk result;
#pragma unroll
    for (int i = 0; i < kChunk / 8; ++i) result.pairs[i] = e4m3_pair<kMath>(codes.twos[i], 0);
    return result;
  }
};
