// Decodes NVFP4 or MXFP4 weights for sm90a_main_loop_weight_only.cuh. A code times its scale is
// exact in the activations' type, so the scales are applied to the weights, and the tensor cores
// sum over all of K.

constexpr bool kScalesSums = false;
constexpr int kScaleWidth = B::kIsNvfp4 ? 16 : 32;
constexpr int kScalesInStep = kStep / kScaleWidth;

constexpr float kUndoFactor = kMagnitudes.undo_factor;

// A step's scales as kMath, row by row. The warps that load them also decode them, since the four
// lanes of a quad would each do so again. scale_bytes in codegen/cuda/sm90_tiling.cpp gives its
// size.
class TallScales {
  // A warp that gives up its registers has few to hold scales in, but then its steps are long.
  using Words = ScaleWords<B, kTall, kScalesInStep / 4, kMovesRegisters ? 4 : 64>;

 public:
  using Pending = Words;

  // These two are called by one warp.
  INLINE static Pending fetch(const TileRows& source, int step) {
    Words words;
    if (Words::are_aligned(source, step * kScalesInStep)) {
      words.start<true>(source, step * kScalesInStep);
    } else {
      words.start<false>(source, step * kScalesInStep);
    }
    return words;
  }

  INLINE void fill(Pending& words, const TileRows& source, int step, Barrier&) {
    const auto keep = [&](u32 index, u32 word) {
      reinterpret_cast<uint2*>(rows_)[index] = {fp4_scale_pair<B>(word, 0),
                                                fp4_scale_pair<B>(word, 1)};
    };
    if (Words::are_aligned(source, step * kScalesInStep)) {
      words.finish<true>(source, step * kScalesInStep, keep);
    } else {
      words.finish<false>(source, step * kScalesInStep, keep);
    }
  }

  // Two scales in each word.
  struct alignas(least(2 * kScalesInStep, 16)) Row {
    u32 pairs[kScalesInStep / 2];
  };
  INLINE const Row& row(u32 index) const { return rows_[index]; }

 private:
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
  // The four codes in the low half of `codes`.
  INLINE void decode_four(u32 codes, u32 scale, u32* pairs) const {
    table_.decode_four(codes, pairs);
    pairs[0] = multiply_pairs<kMath>(pairs[0], scale);
    pairs[1] = multiply_pairs<kMath>(pairs[1], scale);
  }

  INLINE static u32 scale_of(const Row& row, int col) {
    return both_halves(row.scales.pairs[col / kScaleWidth / 2], col / kScaleWidth % 2);
  }

  u32 own_bytes_ = 0x40 + 0x11 * (lane() % 4);
  Fp4Table table_;
};
