// How a tensor-core GEMM divides its work. A task is kTileM x kTileN outputs, over one of kSplits
// parts of K, in *steps* of kStep. The parts' sums are added in a fixed order: by a cluster of
// blocks, or if kReducesInScratch, by a second kernel.
//
// If kTilesInPair is 2, tasks come in *pairs* of tiles that lie side by side, and so need the same
// activations.

constexpr int kSteps = ceil_div(kK, kStep);
constexpr int kStepsASplit = ceil_div(kSteps, kSplits);

// Where a tile's rows are in global memory.
struct Source {
  const Matrix& elements;
  const Matrix& scales;
  i64 first_row;
  int rows;
};

struct Task {
  i64 first_row;  // From the start of the pass.
  i64 first_col;
  int rows;
  int cols;
  int split;
  int first_step;
  int steps;

  // Tasks that run together go down kTilesDown tiles before they go across, and so share the L2.
  INLINE Task(const Pass& pass, u64 index) {
    constexpr u32 kTilesAcross = ceil_div<i64>(kN, kTileN);
    constexpr u64 kPairsInStrip = u64{kTilesDown} * ceil_div<u32>(kTilesAcross, kTilesInPair);
    const u64 pair = index / (kSplits * kTilesInPair);
    const u32 top = pair / kPairsInStrip * kTilesDown;
    const u32 in_strip = pair % kPairsInStrip;
    const u32 height = min(ceil_div<u32>(pass.rows, kTileM) - top, u32{kTilesDown});
    first_row = i64{top + in_strip % height} * kTileM;
    u32 across = in_strip / height * kTilesInPair + index % kTilesInPair;
    // Where one tile is left over, both blocks of the pair compute it, and write the same bytes.
    if constexpr (kTilesAcross % kTilesInPair != 0) across = min(across, kTilesAcross - 1);
    first_col = i64{across} * kTileN;
    rows = least<i64>(pass.rows - first_row, kTileM);
    cols = least<i64>(kN - first_col, kTileN);
    split = index % kSplits;
    first_step = split * kStepsASplit;
    steps = min(kSteps - first_step, kStepsASplit);
  }

  INLINE Source activations(const GemmBlock& args) const {
    return {args.a, args.a_scales, args.pass.row_begin + first_row, rows};
  }
  INLINE Source weights(const GemmBlock& args) const {
    return {args.b, args.b_scales, first_col, cols};
  }
};

INLINE float& partial_sum(const Pass& pass, i64 row, i64 col, int split) {
  return reinterpret_cast<float*>(pass.scratch)[(row * kSplits + split) * kN + col];
}

// A task is kThreads columns of one row.
extern "C" __global__ void __launch_bounds__(kThreads) reduce(GemmBlock args, i64 tasks) {
  if constexpr (kReducesInScratch) {
    begin_kernel();
    constexpr u64 kTasksAcross = ceil_div<i64>(kN, kThreads);
    FOR_EACH_TASK(task, tasks) {
      const i64 row = task / kTasksAcross;
      const i64 col = task % kTasksAcross * kThreads + threadIdx.x;
      if (col >= kN) continue;
      float sum = partial_sum(args.pass, row, col, 0);
#pragma unroll
      for (int split = 1; split < kSplits; ++split) sum += partial_sum(args.pass, row, col, split);
      OutputColumn(args, col).store(args, row, sum);
    }
  }
}
