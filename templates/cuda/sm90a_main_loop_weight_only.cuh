// The main loop for sm_90a, for 16-bit activations. The weights are the tall
// operand, which `wgmma` can take from registers: each warp decodes its own rows to the
// activations' type, one chunk of K while the tensor cores multiply the chunk before.
//
// A decoder template comes first. It gives TallScales, Decoder, kScalesSums and kUndoFactor.

using WideScales = NoScales;

// Multiplies one chunk, which is two slabs of 16 values, and does not wait for the result. `top`
// and `bottom` are the lane's weight rows g and g + 8.
template <bool kStartsFromZero>
INLINE void multiply_chunk(Sums& sums, const Chunk& top, const Chunk& bottom, u64 wide) {
#define WGMMA(slab)                                                                       \
  asm volatile("wgmma.mma_async.sync.aligned." WGMMA_OPERANDS ", 1, 1, 0;"                \
               : WGMMA_SUMS(sums)                                                         \
               : "r"(top.pairs[2 * (slab)]), "r"(bottom.pairs[2 * (slab)]),               \
                 "r"(top.pairs[2 * (slab) + 1]), "r"(bottom.pairs[2 * (slab) + 1]),       \
                 "l"(wide + kNextSlab * (slab)), "n"(int{(slab) > 0 || !kStartsFromZero}) \
               : "memory")
  begin_products();
  WGMMA(0);
  WGMMA(1);
#undef WGMMA
  commit_products();
}

class MainLoop {
 public:
  Accumulators accumulators = {};

  // It ends by waiting for the tensor cores, which meanwhile serve the other warpgroup. ptxas runs
  // every product alone if one with decoded operands is left running into the next step.
  INLINE void add_step(WarpPlace warp, const Operand<TallScales>& weights,
                       const Operand<WideScales>& activations, int /*step*/, Barrier& empty) {
    Sums sums;
#pragma unroll
    for (int band = 0; band < kBands; ++band) {
      const Decoder::Row top(weights, warp.band_row(band));
      const Decoder::Row bottom(weights, warp.band_row(band) + 8);
      multiply_band(kScalesSums ? sums : accumulators[band], top, bottom, activations.codes);
      if constexpr (kScalesSums) {
        wait_for_products(sums);
        if (band == kBands - 1) release(empty);
#pragma unroll
        for (int i = 0; i < kGroups * 4; ++i) {
          float& accumulator = accumulators[band][i / 4][i % 4];
          accumulator =
              fmaf(sums[i / 4][i % 4], (i % 4 < 2 ? top : bottom).sum_scale(), accumulator);
        }
      }
    }
    if constexpr (!kScalesSums) {
#pragma unroll
      for (Sums& of_band : accumulators) wait_for_products(of_band);
      release(empty);
    }
  }

  INLINE void finish() {
#pragma unroll
    for (int i = 0; i < kBands * kGroups * 4; ++i) {
      accumulators[i / 4 / kGroups][i / 4 % kGroups][i % 4] *= kUndoFactor;
    }
  }

 private:
  // One band over one step. It returns with the last chunk still running.
  INLINE void multiply_band(Sums& sums, const Decoder::Row& top, const Decoder::Row& bottom,
                            const u8* activations) const {
    constexpr int kChunksInBox = kActivationBoxBytes / (2 * kChunk);
    const u64 first_box = descriptor(activations);
    Decoder::Codes codes[2] = {top.load(0), bottom.load(0)};
#pragma unroll
    for (int chunk = 0; chunk < kStep / kChunk; ++chunk) {
      const Chunk of_top = decoder_.decode(top, codes[0], chunk);
      const Chunk of_bottom = decoder_.decode(bottom, codes[1], chunk);
      if (chunk + 1 < kStep / kChunk)
        codes[0] = top.load(chunk + 1), codes[1] = bottom.load(chunk + 1);
      const u64 wide = first_box + chunk / kChunksInBox * kWide * kActivationBoxBytes / 16 +
                       chunk % kChunksInBox * 2 * kNextSlab;
      if (kScalesSums && chunk == 0) {
        multiply_chunk<true>(sums, of_top, of_bottom, wide);
      } else {
        multiply_chunk<false>(sums, of_top, of_bottom, wide);
      }
      // This frees the registers of the chunk before, for the next one.
      wait_for_earlier_products();
    }
  }

  Decoder decoder_;
};
