// When K is split, the parts' sums are added in a fixed order, so that results repeat. A cluster of
// blocks may add them itself. If kReducesInScratch, they go to scratch, and this second kernel adds
// them and runs the epilogue.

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
