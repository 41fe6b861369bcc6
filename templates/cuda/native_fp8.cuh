// One step of the native GEMM on sm_90a: FP8 by `wgmma`, with scales that change at most once a
// step.
//
// The constants also give WGMMA_OPERANDS and WGMMA_SUMS, since an asm cannot take an array.

// A step's scales for the kRows rows of one operand: one for each *run* of rows that must share it.
// scale_bytes in codegen/cuda/native_tiling.cpp gives its size.
template <typename F, int kRows>
class StepScales {
  static constexpr int kRun = common_divisor(kRows, F::kBlockRows);
  static constexpr int kRuns = kRows / kRun;
  static constexpr int kTurns = ceil_div(kRuns, 32);

 public:
  // By one warp. Past the edge, where elements are zero, the last scale repeats.
  INLINE void fill(const Source& source, int step, Barrier&) {
    const auto from = [&](int turn) {
      const u32 row = source.first_row + min((turn * 32 + lane()) * kRun, source.rows - 1U);
      return scale_address<F>(source.scales, row / static_cast<u32>(F::kBlockRows),
                              step * kStep / F::kBlockCols);
    };
    // cp.async cannot move less than a word. Every load of such scales starts before any is used.
    u32 narrow[kTurns];
    if constexpr (F::kScale != f32) {
#pragma unroll
      for (int turn = 0; turn < kTurns; ++turn) narrow[turn] = load_bits<F::kScale>(from(turn));
    }
#pragma unroll
    for (int turn = 0; turn < kTurns; ++turn) {
      const u32 run = turn * 32 + lane();
      if (kRuns % 32 != 0 && run >= kRuns) break;
      if constexpr (F::kScale == f32) {
        copy_word(&values_[run], from(turn));
      } else {
        values_[run] = decode<F::kScale>(narrow[turn]);
      }
    }
  }

  // Of row `first + offset`, where the first is a multiple of 8 and the offset is less than 8.
  INLINE float at(u32 first, u32 offset) const {
    return values_[(kRun % 8 == 0 ? first : first + offset) / kRun];
  }

 private:
  alignas(16) float values_[kRuns];
};

using TallScales = StepScales<TallFormat, kTall>;
using WideScales = StepScales<WideFormat, kWide>;

// Rows of 128 bytes in the 128-byte swizzle, with 1024 bytes from each 8 rows to the next.
// Addresses count 16 bytes.
INLINE u64 descriptor(const u8* rows) {
  return u64{1} << 62 | u64{1024 / 16} << 32 | 1 << 16 | shared_address(rows) % (1 << 18) / 16;
}

// The four warps of a warpgroup multiply 64 tall rows by all the wide ones, over one step.
INLINE void multiply_band(float (&sums)[kGroups * 4], u64 tall, u64 wide) {
#define WGMMA(slab)                                                                   \
  asm volatile("wgmma.mma_async.sync.aligned." WGMMA_OPERANDS ", 1, 1;"               \
               : WGMMA_SUMS(sums)                                                     \
               : "l"(tall + 2 * (slab)), "l"(wide + 2 * (slab)), "n"(int{(slab) > 0}) \
               : "memory")
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
  WGMMA(0);
  WGMMA(1);
  WGMMA(2);
  WGMMA(3);
#undef WGMMA
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
  // Naming the sums keeps the compiler from reading them any sooner.
  asm volatile("wgmma.wait_group.sync.aligned 0;" : WGMMA_SUMS(sums)::"memory");
}

// The tensor cores keep about 13 bits of a sum, so each step starts from zero, and CUDA cores scale
// it into f32 totals. Meanwhile the tensor cores serve the other warpgroup.
INLINE void add_step(Totals& totals, WarpPlace warp, const Operand<TallScales>& tall,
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
  // A band's first product ignores these, but names them as inputs. Otherwise ptxas gives each band
  // registers of its own, and spills.
  float sums[kGroups * 4];
#pragma unroll
  for (int band = 0; band < kBands; ++band) {
    multiply_band(sums, descriptor(tall.codes + warp.band_row(band) / 64 * 64 * kStepBytes),
                  descriptor(wide.codes));
    if (band == kBands - 1) release(empty);
#pragma unroll
    for (int i = 0; i < kGroups * 4; ++i) {
      float& total = totals[band][i / 4][i % 4];
      total = fmaf(sums[i], of_tall[band][i / 2 % 2] * of_wide[i / 4][i % 2], total);
    }
  }
}
