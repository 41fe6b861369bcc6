// The *tile map* of a tensor-core GEMM: which outputs, and which part of K, each task has. A tile
// is kTileM x kTileN outputs, and takes K in *steps* of kStep.
//
// The first tiles are one task each. The rest would leave SMs idle, so each is cut along K into
// *parts*. The call's arguments say how many, unless every tile has kFixedParts.
//
// If kTilesInPair is 2, tasks come in pairs of tiles that lie side by side, and so need the same
// activations.

constexpr int kSteps = ceil_div(kK, kStep);

struct OutputTile {
  i64 first_row;  // From the start of the pass.
  i64 first_col;
  int rows;
  int cols;

  // Consecutive tiles go down kTilesDown before they go across. Those that run at the same time
  // then read few distinct rows of either operand, and find them in the L2 cache.
  INLINE void locate(const Pass& pass, u64 index) {
    constexpr u32 kTilesAcross = ceil_div<i64>(kN, kTileN);
    constexpr u64 kPairsInStrip = u64{kTilesDown} * ceil_div<u32>(kTilesAcross, kTilesInPair);
    const u64 pair = index / kTilesInPair;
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
  }
};

struct Task : OutputTile {
  u32 part = 0;
  // Where its sums go in scratch. It is negative if they go through the epilogue.
  int slot = -1;
  int first_step = 0;
  int steps = kSteps;

  INLINE Task(const GemmBlock& args, u64 index) {
    const KSplit& split = args.split;
    if constexpr (kAddsInCluster) {
      take_part(index % greatest(kFixedParts, 1), kFixedParts);
      index /= greatest(kFixedParts, 1);
    } else if (kFixedParts != 0 || index >= split.whole_tiles) {
      // Tasks that run together have the same part of K, and share it in the L2 cache.
      slot = index - split.whole_tiles;
      take_part(slot / split.split_tiles, split.parts);
      index -= part * split.split_tiles;
    }
    locate(args.pass, index);
  }

  INLINE bool goes_to_scratch() const { return !kAddsInCluster && (kFixedParts != 0 || slot >= 0); }

  INLINE TileRows activations(const GemmBlock& args) const {
    return activation_rows(args, first_row, rows);
  }
  INLINE TileRows weights(const GemmBlock& args) const {
    return weight_rows(args, first_col, cols);
  }

 private:
  INLINE void take_part(u32 which, u32 parts) {
    part = which;
    first_step = part * kSteps / parts;
    steps = (part + 1) * kSteps / parts - first_step;
  }
};
