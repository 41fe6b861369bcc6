// The tensor-core GEMM for sm_80 and every later card, for Formats A and B whose rows are 16-byte
// aligned. `cp.async` fills a ring of kStages stages in shared memory, a few steps ahead of the
// main loop.

// Runs the epilogue, or if K is split, leaves the sums for the kernel that adds the parts.
INLINE void write_tile(const GemmBlock& args, const Accumulators& accumulators, const Task& task) {
  const int across = threadIdx.x % kTileN;
  const i64 col = task.first_col + across;
  if (col >= kN) return;
  const OutputColumn column(args, col);
#pragma unroll 2
  for (int down = threadIdx.x / kTileN; down < task.rows; down += kThreads / kTileN) {
    const i64 row = task.first_row + down;
    if constexpr (kSplits == 1) {
      column.store(args, row, accumulators[down][across]);
    } else {
      partial_sum(args.pass, row, col, task.split) = accumulators[down][across];
    }
  }
}

// Starts to fetch every stage but one. No scale is waited for until all have been asked for.
INLINE void start_pipeline(Stage* stages, const TileRows& a, const TileRows& b, int first_step,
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

// Without the second launch bound, ptxas may spill registers to fit one more block on an SM.
extern "C" __global__ void __launch_bounds__(kThreads, 1) multiply(GemmBlock args, i64 tasks) {
  begin_kernel();
  extern __shared__ uint4 shared[];
  Stage* const stages = reinterpret_cast<Stage*>(shared);

  FOR_EACH_TASK(index, tasks) {
    const Task task(args.pass, index);
    const TileRows a = task.activations(args);
    const TileRows b = task.weights(args);
    const int first_step = task.first_step;
    const int steps = task.steps;

    __syncthreads();  // Every thread has finished with the previous task's accumulators.
    start_pipeline(stages, a, b, first_step, steps);

    // Each turn starts to fetch one step, and multiplies the one that was started kStages - 1
    // before.
    MainLoop warp;
#pragma unroll 1
    for (int turn = kStages - 1; turn < steps + kStages - 1; ++turn) {
      wait_for_copies<kStages - 2>();
      // After this, that step has arrived for every thread, and none still reads the stage to be
      // refilled.
      __syncthreads();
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
    Accumulators& accumulators = *reinterpret_cast<Accumulators*>(shared);
    warp.store(accumulators);
    __syncthreads();
    write_tile(args, accumulators, task);
  }
}
