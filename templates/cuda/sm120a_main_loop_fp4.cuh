// The main loop for sm_120a and sm_121a: NVFP4 or MXFP4 by the `mma.sync` that
// applies block scales itself. Each one takes a *slab* of 64 of K.

constexpr int kSlab = 64;
constexpr int kScaleWidth = A::kIsNvfp4 ? 16 : 32;

// A step's scales for the kRows rows of one operand, in whole *atoms* of the swizzled layout: 128
// rows by a word of four scales. scale_bytes in codegen/cuda/sm90_tiling.cpp gives its size.
template <typename F, int kRows>
class StepScales {
  static constexpr int kAtoms = kStep / kScaleWidth / 4;
  static constexpr bool kIsCopiedWhole = F::kSwizzleRows == 128;

 public:
  // By one warp.
  INLINE void fill(const TileRows& source, int step, Barrier& full) {
    const u32 first_col = step * kAtoms * 4;
    if constexpr (kIsCopiedWhole) {
      if (!is_elected()) return;
      const u32 bytes = min(kPaddedScaleCols<F> - first_col, kAtoms * 4U) * 128;
      full.expect(bytes);
      load_bytes(words_, scale_address<F>(source.scales, source.first_row & ~127, first_col), bytes,
                 full);
    } else {
#pragma unroll 1
      for (u32 i = lane(); i < source.rows * kAtoms; i += 32) {
        const u32 r = source.first_row + i / kAtoms;
        const u32 c = first_col + i % kAtoms * 4;
        u32& word = words_[i % kAtoms][place(r)];
        if (are_four_scales_a_word<F>(source.scales, r, c)) {
          copy_word(&word, scale_address<F>(source.scales, r, c));
        } else {
          word = gather_scales<F, 4>(source.scales, r, c);
        }
      }
    }
  }

  // The slab's scales, from the low byte up. Those past K may be NaN, and become finite.
  INLINE u32 at(u32 row, int step, int slab) const {
    const int first = slab * kSlab / kScaleWidth;
    const u32 word = words_[first / 4][place(row)] >> first % 4 * 8;
    if constexpr (kK % kStep == 0) return word;
    const int left = min(max(kScaleCols<F> - step * kAtoms * 4 - first, 0), 4);
    return word & static_cast<u32>((u64{1} << 8 * left) - 1);
  }

 private:
  INLINE static u32 place(u32 row) { return row % 32 * 4 + row % 128 / 32; }

  alignas(16) u32 words_[kAtoms][128];
};

using TallScales = StepScales<TallFormat, kTall>;
using WideScales = StepScales<WideFormat, kWide>;

// Each 8 lanes name 8 rows of 16 bytes, which the warp receives in one word a lane.
INLINE void load_fragments(u32 (&words)[4], const u8* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "r"(shared_address(row))
               : "memory");
}

// A quad's first two lanes give the scales of its tall rows, and its first those of its wide one.
INLINE void multiply_slab(float (&sums)[4], const u32 (&tall)[4], const u32* wide, u32 tall_scales,
                          u32 wide_scales) {
#define MMA(scales_a_row, scale_type)                                                         \
  asm volatile(                                                                               \
      "mma.sync.aligned.m16n8k64.row.col.kind::mxf4nvf4.block_scale.scale_vec::" scales_a_row \
      ".f32.e2m1.e2m1.f32." scale_type                                                        \
      " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3}, %10, {0,0}, %11, {0,0};"        \
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])                            \
      : "r"(tall[0]), "r"(tall[1]), "r"(tall[2]), "r"(tall[3]), "r"(wide[0]), "r"(wide[1]),   \
        "r"(tall_scales), "r"(wide_scales))
  if constexpr (A::kIsNvfp4) {
    MMA("4X", "ue4m3");
  } else {
    MMA("2X", "ue8m0");
  }
#undef MMA
}

struct MainLoop {
  Accumulators accumulators = {};

  INLINE void add_step(WarpPlace warp, const Operand<TallScales>& tall,
                       const Operand<WideScales>& wide, int step, Barrier& empty) {
#pragma unroll
    for (int slab = 0; slab < kStep / kSlab; ++slab) {
      u32 of_tall[kBands][4];
      u32 tall_scales[kBands];
#pragma unroll
      for (int band = 0; band < kBands; ++band) {
        const u32 row = warp.band_row(band);
        load_fragments(
            of_tall[band],
            tall.codes + swizzled<kWeightBytes>(row + lane() % 16, slab * 32 + lane() / 16 * 16));
        tall_scales[band] =
            tall.scales.at(tall.first_row + row + lane() % 2 * 8 + lane() / 4, step, slab);
      }
#pragma unroll
      for (int pair = 0; pair < kGroups; pair += 2) {
        u32 of_wide[4];
        load_fragments(of_wide, wide.codes + swizzled<kWeightBytes>(
                                                 warp.group_row(pair + lane() / 16) + lane() % 8,
                                                 slab * 32 + lane() / 8 % 2 * 16));
#pragma unroll
        for (int group = pair; group < pair + 2; ++group) {
          const u32 wide_scales =
              wide.scales.at(wide.first_row + warp.group_row(group) + lane() / 4, step, slab);
#pragma unroll
          for (int band = 0; band < kBands; ++band) {
            multiply_slab(accumulators[band][group], of_tall[band], &of_wide[group % 2 * 2],
                          tall_scales[band], wide_scales);
          }
        }
      }
    }
    // ptxas would otherwise let the release pass loads that are still in flight, and TMA overwrite
    // them.
    fence_for_tma();
    release(empty);
  }

  INLINE void finish() {}
};
