// The scales of an FP8 operand in the sm_90 GEMM. They change at most once a step, and are applied
// to each step's sums.

// A step's scales for the kRows rows of one operand: one for each *run* of rows that must share it.
// scale_bytes in codegen/cuda/sm90_tiling.cpp gives its size.
template <typename F, int kRows>
class StepScales {
  static constexpr int kRun = common_divisor(kRows, F::kBlockRows);
  static constexpr int kRuns = kRows / kRun;
  static constexpr int kTurns = ceil_div(kRuns, 32);

 public:
  // `cp.async` cannot move less than a word. So narrower scales go through registers, by loads that
  // start before the warp waits for its stage to be free.
  struct Pending {
    u32 narrow[kTurns];
  };

  // These two are called by one warp.
  INLINE static Pending fetch(const TileRows& source, int step) {
    Pending pending{};
    if constexpr (F::kScale != f32) {
#pragma unroll
      for (int turn = 0; turn < kTurns; ++turn)
        pending.narrow[turn] = load_bits<F::kScale>(address_of(source, step, turn));
    }
    return pending;
  }

  INLINE void fill(const Pending& pending, const TileRows& source, int step, Barrier&) {
#pragma unroll
    for (int turn = 0; turn < kTurns; ++turn) {
      const u32 run = turn * 32 + lane();
      if (kRuns % 32 != 0 && run >= kRuns) break;
      if constexpr (F::kScale == f32) {
        copy_word(&values_[run], address_of(source, step, turn));
      } else {
        values_[run] = decode<F::kScale>(pending.narrow[turn]);
      }
    }
  }

  // Of row `first + offset`, where the first is a multiple of 8 and the offset is less than 8.
  INLINE float at(u32 first, u32 offset) const {
    if constexpr (kRuns == 1) return values_[0];
    return values_[(kRun % 8 == 0 ? first : first + offset) / kRun];
  }

 private:
  // Past the edge, where elements are zero, the last scale repeats.
  INLINE static const char* address_of(const TileRows& source, int step, int turn) {
    const u32 row = source.clamped((turn * 32 + lane()) * kRun);
    return scale_address<F>(source.scales, row / static_cast<u32>(F::kBlockRows),
                            step * kStep / F::kBlockCols);
  }

  alignas(16) float values_[kRuns];
};
