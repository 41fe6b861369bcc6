// FP8's scales for sm120a_main_loop_block_scaled.cuh, in blocks of 128 or wider. They need not be
// powers of two, so the tensor cores get scales of 1, and these are applied to each step's sums.

constexpr bool kScalesSums = true;

template <typename F, int kRows>
struct ScalesOfSums : StepScales<F, kRows> {
  INLINE static u32 of_slab(u32 /*row*/, int /*down*/, int /*step*/, int /*slab*/) {
    return kUnitScales;
  }
};

using TallScales = ScalesOfSums<TallFormat, kTall>;
using WideScales = ScalesOfSums<WideFormat, kWide>;
