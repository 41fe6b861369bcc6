// The portable tensor-core GEMM, for Formats A and B whose rows are 16-byte aligned.
//
// The weights take the place of mma's 16-row operand and the activations that of its 8-column one,
// so a small M wastes little, and a large one reuses each decoded weight.

// Each warp has kBands x kGroups products of 16 weights by 8 activations.
constexpr int kWarpsN = kThreads / 32 / kWarpsM;
constexpr int kBands = kTileN / kWarpsN / 16;
constexpr int kGroups = kTileM / kWarpsM / 8;
// With 128 sums and totals in registers, loading further ahead would spill.
constexpr int kSlabsUnrolled = kBands * kGroups < 16 ? 4 : 2;

using Activations = Tile<A, kTileM>;
using Weights = Tile<B, kTileN>;

struct Stage {
  Activations a;
  Weights b;
};
static_assert(sizeof(Stage) * kStages == kSharedBytes);

// A task's results take the stages' place, so that rows leave whole. The spare columns put the four
// rows that a quad writes in different banks.
using Totals = float[kTileM][kTileN + 4];
static_assert(sizeof(Totals) <= kSharedBytes);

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
class WarpTile {
 public:
  INLINE void add_step(const Stage& stage) {
    if constexpr (!Weights::kScalesSums && !Activations::kScalesSums && !kIsLong) {
#pragma unroll
      for (int slab = 0; slab < kStep / kSlab; ++slab) add_slab(totals_, stage, slab);
    } else {
      add_granules(stage);
    }
  }

  INLINE void add_granules(const Stage& stage) {
#pragma unroll 1
    for (int granule = 0; granule < kStep / kGranule; ++granule) {
      // Sums start from zero, so that scales round neither operand. Tensor cores also keep too
      // few bits for longer ones in FP8, and for very long ones in any type.
      float sums[kBands][kGroups][4] = {};
#pragma unroll kSlabsUnrolled
      for (int slab = 0; slab < kGranule / kSlab; ++slab) {
        add_slab(sums, stage, granule * (kGranule / kSlab) + slab);
      }
      add_to_totals(sums, stage, granule);
    }
  }

  INLINE void store(Totals& tile) const {
    float* const first = &tile[summed_row(0, 0)][weight_row(0, 0)];
#pragma unroll
    for (int i = 0; i < kBands * kGroups * 4; ++i) {
      const int band = i / 4 % kBands;
      const int group = i / 4 / kBands;
      first[(8 * group + i % 2) * (kTileN + 4) + 16 * band + i / 2 % 2 * 8] =
          totals_[band][group][i % 4];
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

  INLINE void add_to_totals(const float (&sums)[kBands][kGroups][4], const Stage& stage,
                            int granule) {
    float b_scales[2 * kBands];
#pragma unroll
    for (int half = 0; half < 2 * kBands; ++half) {
      b_scales[half] = stage.b.scale(weight_row(half / 2, half % 2), granule);
    }
#pragma unroll
    for (int row = 0; row < 2 * kGroups; ++row) {
      const float a_scale = stage.a.scale(summed_row(row / 2, row % 2), granule);
#pragma unroll
      for (int half = 0; half < 2 * kBands; ++half) {
        const int i = half % 2 * 2 + row % 2;
        float& total = totals_[half / 2][row / 2][i];
        total = fmaf(sums[half / 2][row / 2][i], a_scale * b_scales[half], total);
      }
    }
  }

  float totals_[kBands][kGroups][4] = {};
};

INLINE void write_tile(const GemmBlock& args, const Totals& totals, const Task& task) {
  const int across = threadIdx.x % kTileN;
  const i64 col = task.first_col + across;
  if (col >= kN) return;
  const OutputColumn column(args, col);
#pragma unroll 2
  for (int down = threadIdx.x / kTileN; down < task.rows; down += kThreads / kTileN) {
    const i64 row = task.first_row + down;
    if constexpr (kSplits == 1) {
      column.store(args, row, totals[down][across]);
    } else {
      partial_sum(args.pass, row, col, task.split) = totals[down][across];
    }
  }
}

// Starts to fetch every stage but one. No scale is waited for until all have been asked for.
INLINE void start_pipeline(Stage* stages, const Source& a, const Source& b, int first_step,
                           int steps) {
#pragma unroll 1
  for (int turn = 0; turn < kStages - 1; ++turn) {
    if (turn < steps) {
      stages[turn].a.start_copying(a, first_step + turn);
      stages[turn].b.start_copying(b, first_step + turn);
    }
    commit_copies();
  }
  Activations::PendingScales a_scales[kStages - 1];
  Weights::PendingScales b_scales[kStages - 1];
#pragma unroll
  for (int turn = 0; turn < kStages - 1; ++turn) {
    a_scales[turn] = Activations::fetch_scales(a, first_step + turn);
    b_scales[turn] = Weights::fetch_scales(b, first_step + turn);
  }
#pragma unroll
  for (int turn = 0; turn < kStages - 1; ++turn) {
    stages[turn].a.keep_scales(a_scales[turn]);
    stages[turn].b.keep_scales(b_scales[turn]);
  }
}

// Without a number of blocks for an SM, ptxas may spill a little to fit one more.
extern "C" __global__ void __launch_bounds__(kThreads, 1) multiply(GemmBlock args, i64 tasks) {
  begin_kernel();
  extern __shared__ uint4 shared[];
  Stage* const stages = reinterpret_cast<Stage*>(shared);

  FOR_EACH_TASK(index, tasks) {
    const Task task(args.pass, index);
    const Source a = task.activations(args);
    const Source b = task.weights(args);
    const int first_step = task.first_step;
    const int steps = task.steps;

    __syncthreads();  // All have left the previous task's totals.
    start_pipeline(stages, a, b, first_step, steps);

    // Each turn starts to fetch one step, and multiplies the one that was started kStages - 1
    // before.
    WarpTile warp;
#pragma unroll 1
    for (int turn = kStages - 1; turn < steps + kStages - 1; ++turn) {
      wait_for_copies<kStages - 2>();
      __syncthreads();  // That step has arrived for all, and all have left the stage to be
                        // refilled.
      Stage& filling = stages[turn % kStages];
      Activations::PendingScales a_scales{};
      Weights::PendingScales b_scales{};
      if (turn < steps) {
        filling.a.start_copying(a, first_step + turn);
        filling.b.start_copying(b, first_step + turn);
        a_scales = Activations::fetch_scales(a, first_step + turn);
        b_scales = Weights::fetch_scales(b, first_step + turn);
      }
      commit_copies();
      warp.add_step(stages[(turn + 1) % kStages]);
      filling.a.keep_scales(a_scales);
      filling.b.keep_scales(b_scales);
    }

    __syncthreads();
    Totals& totals = *reinterpret_cast<Totals*>(shared);
    warp.store(totals);
    __syncthreads();
    write_tile(args, totals, task);
  }
}
