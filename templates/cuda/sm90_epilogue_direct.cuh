// The epilogue of an sm_90 GEMM whose weights are the tall operand, and whose accumulators are few:
// they go straight from registers. A GEMM whose sums all go to scratch has it too, and never calls
// it.

struct alignas(16) Output {
  static_assert(kSwapped || kFixedParts != 0);

  INLINE static void init() {}

  INLINE static void write(const GemmBlock& args, const TensorMaps&, const Task& task,
                           WarpPlace warp, const Accumulators& accumulators) {
#pragma unroll
    for (int half = 0; half < 2 * kBands; ++half) {
      const int col = warp.band_row(half / 2) + half % 2 * 8 + lane() / 4;
      if (col >= task.cols) continue;
      const OutputColumn column(args, task.first_col + col);
#pragma unroll
      for (int i = 0; i < 2 * kGroups; ++i) {
        const int row = warp.group_row(i / 2) + lane() % 4 * 2 + i % 2;
        if (row >= task.rows) continue;
        column.store(args, task.first_row + row,
                     accumulators[half / 2][i / 2][half % 2 * 2 + i % 2]);
      }
    }
  }

  INLINE static void finish() {}
};
