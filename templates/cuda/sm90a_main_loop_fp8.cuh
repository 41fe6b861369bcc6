// The main loop for sm_90a, for FP8 by FP8. Both operands go from shared memory
// straight to `wgmma`.

using TallScales = StepScales<TallFormat, kTall>;
using WideScales = StepScales<WideFormat, kWide>;

// One band, over one step.
INLINE void multiply_band(Sums& sums, u64 tall, u64 wide) {
#define WGMMA(slab)                                                              \
  asm volatile("wgmma.mma_async.sync.aligned." WGMMA_OPERANDS ", 1, 1;"          \
               : WGMMA_SUMS(sums)                                                \
               : "l"(tall + kNextSlab * (slab)), "l"(wide + kNextSlab * (slab)), \
                 "n"(int{(slab) > 0})                                            \
               : "memory")
  begin_products();
  WGMMA(0);
  WGMMA(1);
  WGMMA(2);
  WGMMA(3);
#undef WGMMA
  commit_products();
  wait_for_products(sums);
}

struct MainLoop {
  Accumulators accumulators = {};

  // The tensor cores keep about 13 bits of a sum, so each step starts from zero, and CUDA cores
  // scale it into f32 accumulators. Meanwhile the tensor cores serve the other warpgroup.
  INLINE void add_step(WarpPlace warp, const Operand<TallScales>& tall,
                       const Operand<WideScales>& wide, int /*step*/, Barrier& empty) {
    float of_tall[kBands][2];
    float of_wide[kGroups][2];
#pragma unroll
    for (int i = 0; i < 2 * kBands; ++i) {
      of_tall[i / 2][i % 2] = tall.scales.at(warp.band_row(i / 2) + i % 2 * 8, lane() / 4);
    }
#pragma unroll
    for (int i = 0; i < 2 * kGroups; ++i) {
      of_wide[i / 2][i % 2] = wide.scales.at(i / 2 * 8, lane() % 4 * 2 + i % 2);
    }
    // A band's first product ignores these, but names them as inputs. Otherwise ptxas gives each
    // band registers of its own, and spills.
    Sums sums;
#pragma unroll
    for (int band = 0; band < kBands; ++band) {
      multiply_band(sums, descriptor(tall.codes + warp.band_row(band) / 64 * 64 * kStep),
                    descriptor(wide.codes));
      if (band == kBands - 1) release(empty);
#pragma unroll
      for (int i = 0; i < kGroups * 4; ++i) {
        float& accumulator = accumulators[band][i / 4][i % 4];
        accumulator =
            fmaf(sums[i / 4][i % 4], of_tall[band][i / 2 % 2] * of_wide[i / 4][i % 2], accumulator);
      }
    }
  }

  INLINE void finish() {}
};
