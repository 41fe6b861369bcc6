// The epilogue of an sm_90 GEMM whose accumulators are few, or partial: they go straight from
// registers.

struct alignas(16) Output {
  INLINE static void init() {}

  INLINE static void write(const GemmBlock& args, const TensorMaps&, const Task& task,
                           WarpPlace warp, const Accumulators& accumulators) {
#pragma unroll
    for (int half = 0; half < 2 * kBands; ++half) {
      const int tall = warp.band_row(half / 2) + half % 2 * 8 + lane() / 4;
      if (tall >= (kSwapped ? task.cols : task.rows)) continue;
      // With K unsplit this epilogue is used only if kSwapped, and then these sums share one
      // column.
      const OutputColumn column(args, kSwapped ? task.first_col + tall : 0);
#pragma unroll
      for (int i = 0; i < 2 * kGroups; ++i) {
        const int wide = warp.group_row(i / 2) + lane() % 4 * 2 + i % 2;
        if (wide >= (kSwapped ? task.rows : task.cols)) continue;
        const float sum = accumulators[half / 2][i / 2][half % 2 * 2 + i % 2];
        const i64 row = task.first_row + (kSwapped ? wide : tall);
        if constexpr (kSplits == 1) {
          column.store(args, row, sum);
        } else {
          partial_sum(args.pass, row, task.first_col + (kSwapped ? tall : wide), task.split) = sum;
        }
      }
    }
  }

  INLINE static void finish() {}
};
