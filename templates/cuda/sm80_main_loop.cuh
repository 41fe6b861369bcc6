// The main loop of the sm_80 GEMM: one warp multiplies one step that is in shared memory.
//
// The weights take the place of mma's 16-row operand and the activations that of its 8-column one,
// so a small M wastes little, and a large one reuses each decoded weight.

// A warp's tile is kBands *bands* of 16 rows of weights, by kGroups *groups* of 8 rows of
// activations.
constexpr int kWarpsN = kThreads / 32 / kWarpsM;
constexpr int kBands = kTileN / kWarpsN / 16;
constexpr int kGroups = kTileM / kWarpsM / 8;

using Activations = Tile<A, kTileM, false>;

// `Weights` is a Tile or a PackedTile.
template <typename Weights>
struct Stage {
  Activations a;
  Weights b;
};

// At the end of a task its accumulators go through the stages' shared memory, so that neighbouring
// threads write neighbouring outputs. The 4 spare columns put a quad's rows in different banks.
using Accumulators = float[kTileM][kTileN + 4];
static_assert(sizeof(Accumulators) <= kSharedBytes);

// `weights` has the lane's two rows of a band.
INLINE void multiply_slab(float (&sums)[4], const Fragment (&weights)[2], const Fragment& a) {
#pragma unroll
  for (int i = 0; i < bits_of(kMath) / 4; i += 2) {
    multiply_add(sums,
                 {weights[0].words[i], weights[1].words[i], weights[0].words[i + 1],
                  weights[1].words[i + 1]},
                 &a.words[i]);
  }
}

// A warp's part of a task.
template <typename Weights>
class MainLoop {
  using Stage = ::Stage<Weights>;
  static_assert(sizeof(Stage) * kStages == kSharedBytes);

 public:
  INLINE void add_step(const Stage& stage) {
    if constexpr (!Weights::Scales::kScalesSums && !Activations::Scales::kScalesSums && !kIsLong) {
#pragma unroll
      for (int slab = 0; slab < kSlabs; ++slab) add_slab(accumulators_, stage, slab);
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
#pragma unroll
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
          accumulators_[band][group][i % 4] * Weights::kUndoFactor;
    }
  }

 private:
  INLINE static int band_row(int band) { return (threadIdx.x / 32 % kWarpsN * kBands + band) * 16; }
  INLINE static int weight_row(int band, int half) {
    return band_row(band) + half * 8 + threadIdx.x % 32 / 4;
  }
  INLINE static int group_row(int group) {
    return (threadIdx.x / 32 / kWarpsN * kGroups + group) * 8;
  }
  INLINE static int summed_row(int group, int which) {
    return group_row(group) + threadIdx.x % 4 * 2 + which;
  }

  INLINE void add_slab(float (&sums)[kBands][kGroups][4], const Stage& stage, int slab) const {
    Fragment weights[kBands][2];
#pragma unroll
    for (int band = 0; band < kBands; ++band) {
      stage.b.read(weights[band], in_weights_, 16 * band, slab, table_);
    }
#pragma unroll
    for (int pair = 0; pair < kGroups; pair += 2) {
      Fragment a[2];
      stage.a.read(a, in_activations_, 8 * pair, slab, table_);
#pragma unroll
      for (int i = 0; i < 2 * kBands; ++i) {
        multiply_slab(sums[i % kBands][pair + i / kBands], weights[i % kBands], a[i / kBands]);
      }
    }
  }

  INLINE void accumulate(const float (&sums)[kBands][kGroups][4], const Stage& stage, int k_block) {
    float b_scales[2 * kBands];
#pragma unroll
    for (int half = 0; half < 2 * kBands; ++half) {
      b_scales[half] = stage.b.scales.of_sums(weight_row(half / 2, half % 2), k_block);
    }
#pragma unroll
    for (int row = 0; row < 2 * kGroups; ++row) {
      const float a_scale = stage.a.scales.of_sums(summed_row(row / 2, row % 2), k_block);
#pragma unroll
      for (int half = 0; half < 2 * kBands; ++half) {
        const int i = half % 2 * 2 + row % 2;
        float& accumulator = accumulators_[half / 2][row / 2][i];
        accumulator = fmaf(sums[half / 2][row / 2][i], a_scale * b_scales[half], accumulator);
      }
    }
  }

  float accumulators_[kBands][kGroups][4] = {};
  Fp4Table table_;
  LaneOffsets in_weights_ = Weights::lane_offsets(band_row(0));
  LaneOffsets in_activations_ = Activations::lane_offsets(group_row(0));
};
