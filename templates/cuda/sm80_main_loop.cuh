// The main loop of the sm_80 GEMM: one warp multiplies one step that is in shared memory.
//
// The weights take the place of mma's 16-row operand and the activations that of its 8-column one,
// so a small M wastes little, and a large one reuses each decoded weight.

// A warp's tile is kBands *bands* of 16 rows of weights, by kGroups *groups* of 8 rows of
// activations.
constexpr int kWarpsN = kThreads / 32 / kWarpsM;
constexpr int kBands = kTileN / kWarpsN / 16;
constexpr int kGroups = kTileM / kWarpsM / 8;
// With 128 sums and accumulators in registers, loading further ahead would spill.
constexpr int kSlabsUnrolled = kBands * kGroups < 16 ? 4 : 2;

using Activations = Tile<A, kTileM>;
using Weights = Tile<B, kTileN>;

struct Stage {
  Activations a;
  Weights b;
};
static_assert(sizeof(Stage) * kStages == kSharedBytes);

// At the end of a task its accumulators go through the stages' shared memory, so that neighbouring
// threads write neighbouring outputs. The 4 spare columns put a quad's rows in different banks.
using Accumulators = float[kTileM][kTileN + 4];
static_assert(sizeof(Accumulators) <= kSharedBytes);

// In a lane, `sums` are those of weight rows g and g + 8 by activation rows 2t and 2t + 1, where
// g is its quad and t its place in that.
INLINE void multiply_slab(float (&sums)[4], const Fragment& top, const Fragment& bottom,
                          const Fragment& a) {
#define MMA(shape_and_types, i)                                                                   \
  asm("mma.sync.aligned." shape_and_types                                                         \
      ".f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"                                \
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])                                \
      : "r"(top.words[i]), "r"(bottom.words[i]), "r"(top.words[i + 1]), "r"(bottom.words[i + 1]), \
        "r"(a.words[i]), "r"(a.words[i + 1]))
#pragma unroll
  for (int i = 0; i < bits_of(kMath) / 4; i += 2) {
    if constexpr (kMath == e4m3) MMA("m16n8k32.row.col.f32.e4m3.e4m3", i);
    if constexpr (kMath == f16) MMA("m16n8k16.row.col.f32.f16.f16", i);
    if constexpr (kMath == bf16) MMA("m16n8k16.row.col.f32.bf16.bf16", i);
  }
#undef MMA
}

// A warp's part of a task.
class MainLoop {
 public:
  INLINE void add_step(const Stage& stage) {
    if constexpr (!Weights::kScalesSums && !Activations::kScalesSums && !kIsLong) {
#pragma unroll
      for (int slab = 0; slab < kStep / kSlab; ++slab) add_slab(accumulators_, stage, slab);
    } else {
      add_k_blocks(stage);
    }
  }

  INLINE void add_k_blocks(const Stage& stage) {
#pragma unroll 1
    for (int k_block = 0; k_block < kStep / kKBlock; ++k_block) {
      // Each K block sums from zero and is scaled afterwards, so scales round neither operand.
      // Short sums are also needed for accuracy: tensor cores keep few bits in FP8, and truncate in
      // any type.
      float sums[kBands][kGroups][4] = {};
#pragma unroll kSlabsUnrolled
      for (int slab = 0; slab < kKBlock / kSlab; ++slab) {
        add_slab(sums, stage, k_block * (kKBlock / kSlab) + slab);
      }
      accumulate(sums, stage, k_block);
    }
  }

  INLINE void store(Accumulators& tile) const {
    float* const first = &tile[summed_row(0, 0)][weight_row(0, 0)];
#pragma unroll
    for (int i = 0; i < kBands * kGroups * 4; ++i) {
      const int band = i / 4 % kBands;
      const int group = i / 4 / kBands;
      first[(8 * group + i % 2) * (kTileN + 4) + 16 * band + i / 2 % 2 * 8] =
          accumulators_[band][group][i % 4];
    }
  }

 private:
  INLINE static int weight_row(int band, int half) {
    return (threadIdx.x / 32 % kWarpsN * kBands + band) * 16 + half * 8 + threadIdx.x % 32 / 4;
  }
  INLINE static int group_row(int group) {
    return (threadIdx.x / 32 / kWarpsN * kGroups + group) * 8;
  }
  INLINE static int summed_row(int group, int which) {
    return group_row(group) + threadIdx.x % 4 * 2 + which;
  }

  INLINE static void add_slab(float (&sums)[kBands][kGroups][4], const Stage& stage, int slab) {
    Fragment weights[kBands][2];
#pragma unroll
    for (int half = 0; half < 2 * kBands; ++half) {
      weights[half / 2][half % 2] = stage.b.fragment(weight_row(half / 2, half % 2), slab);
    }
#pragma unroll
    for (int group = 0; group < kGroups; ++group) {
      const Fragment a = stage.a.fragment(group_row(group) + threadIdx.x % 32 / 4, slab);
#pragma unroll
      for (int band = 0; band < kBands; ++band) {
        multiply_slab(sums[band][group], weights[band][0], weights[band][1], a);
      }
    }
  }

  INLINE void accumulate(const float (&sums)[kBands][kGroups][4], const Stage& stage, int k_block) {
    float b_scales[2 * kBands];
#pragma unroll
    for (int half = 0; half < 2 * kBands; ++half) {
      b_scales[half] = stage.b.scale(weight_row(half / 2, half % 2), k_block);
    }
#pragma unroll
    for (int row = 0; row < 2 * kGroups; ++row) {
      const float a_scale = stage.a.scale(summed_row(row / 2, row % 2), k_block);
#pragma unroll
      for (int half = 0; half < 2 * kBands; ++half) {
        const int i = half % 2 * 2 + row % 2;
        float& accumulator = accumulators_[half / 2][row / 2][i];
        accumulator = fmaf(sums[half / 2][row / 2][i], a_scale * b_scales[half], accumulator);
      }
    }
  }

  float accumulators_[kBands][kGroups][4] = {};
};
