// The main loop for sm_120a and sm_121a: FP4 by FP4 or FP8 by FP8, with the `mma.sync` that takes
// block scales. Each one covers a *slab* of 32 bytes of K.
//
// A template for the scales comes first. It gives TallScales, WideScales and kScalesSums.

constexpr int kSlabs = kWeightBytes / 32;

class MainLoop {
 public:
  Accumulators accumulators = {};

  // The warp holds the whole step of its tall rows, and goes through its wide ones two groups at a
  // time. So only those groups' sums are ever waiting for their scales.
  INLINE void add_step(WarpPlace warp, const Operand<TallScales>& tall,
                       const Operand<WideScales>& wide, int step, Barrier& empty) {
    TallRows of_tall;
    of_tall.load(warp, tall, step);
#pragma unroll
    for (int pair = 0; pair < kGroups; pair += 2) {
      float sums[kBands][2][4] = {};
#pragma unroll
      for (int slab = 0; slab < kSlabs; ++slab) {
        u32 of_wide[4];
        load_fragments(of_wide, wide.codes + swizzled<kWeightBytes>(
                                                 warp.group_row(pair + lane() / 16) + lane() % 8,
                                                 slab * 32 + lane() / 8 % 2 * 16));
#pragma unroll
        for (int i = 0; i < 2; ++i) {
          const u32 wide_scales = wide.scales.of_slab(
              wide.first_row + warp.group_row(0) + lane() / 4, 8 * (pair + i), step, slab);
#pragma unroll
          for (int band = 0; band < kBands; ++band) {
            multiply_add(kScalesSums ? sums[band][i] : accumulators[band][pair + i],
                         of_tall.codes[band][slab], &of_wide[2 * i], of_tall.scales[band][slab],
                         wide_scales);
          }
        }
      }
      if constexpr (kScalesSums) add_scaled(warp, pair, sums, of_tall, wide.scales);
    }
    // ptxas would otherwise let the release pass loads that are still in flight, and TMA overwrite
    // them.
    fence_for_tma();
    release(empty);
  }

  INLINE void finish() {}

 private:
  struct TallRows {
    u32 codes[kBands][kSlabs][4];
    u32 scales[kBands][kSlabs];
    float sum_scales[kBands][2];

    INLINE void load(WarpPlace warp, const Operand<TallScales>& tall, int step) {
#pragma unroll
      for (int band = 0; band < kBands; ++band) {
        const u32 row = warp.band_row(band);
#pragma unroll
        for (int slab = 0; slab < kSlabs; ++slab) {
          load_fragments(
              codes[band][slab],
              tall.codes + swizzled<kWeightBytes>(row + lane() % 16, slab * 32 + lane() / 16 * 16));
          scales[band][slab] =
              tall.scales.of_slab(tall.first_row + warp.band_row(0) + lane() % 2 * 8 + lane() / 4,
                                  band * kWarpsDown * 16, step, slab);
        }
        sum_scales[band][0] = tall.scales.at(row, lane() / 4);
        sum_scales[band][1] = tall.scales.at(row + 8, lane() / 4);
      }
    }
  };

  INLINE void add_scaled(WarpPlace warp, int pair, const float (&sums)[kBands][2][4],
                         const TallRows& of_tall, const WideScales& wide) {
#pragma unroll
    for (int i = 0; i < kBands * 8; ++i) {
      const int band = i / 8;
      const int group = pair + i / 4 % 2;
      const float scale = of_tall.sum_scales[band][i / 2 % 2] *
                          wide.at(warp.group_row(group), lane() % 4 * 2 + i % 2);
      float& accumulator = accumulators[band][group][i % 4];
      accumulator = fmaf(sums[band][i / 4 % 2][i % 4], scale, accumulator);
    }
  }
};
