// Unquantized weights for sm90a_main_loop_weight_only.cuh. They have the activations' type already.

using TallScales = NoScales;
constexpr bool kScalesSums = false;
constexpr float kUndoFactor = 1;

struct Decoder {
  using Codes = Chunk;

  // One step of the row that a lane has among the 8 from `first_row`.
  class Row {
   public:
    INLINE Row(const Operand<TallScales>& weights, u32 first_row)
        : rows_(weights.codes + first_row * kWeightBytes) {}

    INLINE Codes load(int chunk) const {
      Codes values;
      load_fragments(values.pairs, rows_ + swizzled<kWeightBytes>(
                                               lane() % 8, chunk * 2 * kChunk + lane() / 8 * 16));
      return values;
    }

    INLINE static float sum_scale() { return 1; }

   private:
    const u8* rows_;
  };

  INLINE static Chunk decode(const Row&, const Codes& values, int /*chunk*/) { return values; }
};
