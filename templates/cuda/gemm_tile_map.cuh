// The *tile map* of a tensor-core GEMM: which outputs, and which part of K, each task has. A task
// is kTileM x kTileN outputs, over one of kSplits parts of K, which it takes in *steps* of kStep.
//
// If kTilesInPair is 2, tasks come in pairs of tiles that lie side by side, and so need the same
// activations.

constexpr int kSteps = ceil_div(kK, kStep);
constexpr int kStepsPerSplit = ceil_div(kSteps, kSplits);

struct Task {
  i64 first_row;  // From the start of the pass.
  i64 first_col;
  int rows;
  int cols;
  int split;
  int first_step;
  int steps;

  // Consecutive tasks go down kTilesDown tiles before they go across. Those that run at the same
  // time then read few distinct rows of either operand, and find them in the L2 cache.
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
    first_step = split * kStepsPerSplit;
    steps = min(kSteps - first_step, kStepsPerSplit);
  }

  INLINE TileRows activations(const GemmBlock& args) const {
    return activation_rows(args, first_row, rows);
  }
  INLINE TileRows weights(const GemmBlock& args) const {
    return weight_rows(args, first_col, cols);
  }
};
