// The native GEMM. One thread block stays on each SM, and its warps have separate jobs. One loads
// codes and one loads scales, into a ring of kStages stages. They run ahead of the warps that
// multiply, also from one task into the next.

// fill_shared_memory in codegen/cuda/native_tiling.cpp gives its size. The swizzled parts
// come first, and so stay aligned.
struct Shared {
  u8 tall[kStages][kTall * kStepBytes];
  u8 wide[kStages][kWide * kStepBytes];
  Output outputs[kWarps];
  TallScales tall_scales[kStages];
  WideScales wide_scales[kStages];
  Barrier full[kStages];
  Barrier empty[kStages];
};
static_assert(sizeof(Shared) == kSharedBytes);

// Each job goes round the ring in the same order. A lap is one phase of each barrier.
struct Ring {
  u32 stage = 0;
  u32 lap = 0;

  INLINE void advance() {
    if (++stage == kStages) stage = 0, lap ^= 1;
  }
};

// Calls `fill(task, step, stage)` for each step of the block's tasks, once that stage is free.
template <typename Fill>
INLINE void produce(Shared& shared, const Pass& pass, i64 tasks, const Fill& fill) {
  Ring ring;
  FOR_EACH_TASK(index, tasks) {
    const Task task(pass, index);
#pragma unroll 1
    for (int step = task.first_step; step < task.first_step + task.steps; ++step) {
      shared.empty[ring.stage].wait(ring.lap ^ 1);
      fill(task, step, ring.stage);
      ring.advance();
    }
  }
}

INLINE void load_codes(Shared& shared, const Pass& pass, const TensorMaps& maps, i64 tasks) {
  produce(shared, pass, tasks, [&](const Task& task, int step, u32 stage) {
    Barrier& full = shared.full[stage];
    full.arrive_and_expect((kTall + kWide) * kStepBytes);
    load_box(kSwapped ? shared.tall[stage] : shared.wide[stage], maps.b, task.first_col,
             step * kStepBytes, full);
    load_box(kSwapped ? shared.wide[stage] : shared.tall[stage], maps.a, task.first_row,
             step * kStepBytes, full);
  });
}

INLINE Source tall_source(const GemmBlock& args, const Task& task) {
  return kSwapped ? task.weights(args) : task.activations(args);
}
INLINE Source wide_source(const GemmBlock& args, const Task& task) {
  return kSwapped ? task.activations(args) : task.weights(args);
}

INLINE void load_scales(Shared& shared, const GemmBlock& args, i64 tasks) {
  produce(shared, args.pass, tasks, [&](const Task& task, int step, u32 stage) {
    Barrier& full = shared.full[stage];
    shared.tall_scales[stage].fill(tall_source(args, task), step, full);
    shared.wide_scales[stage].fill(wide_source(args, task), step, full);
    full.expect_words();
    full.arrive();
  });
  asm volatile("cp.async.wait_all;" ::: "memory");  // No copy may outlive its thread.
}

INLINE void consume(Shared& shared, const GemmBlock& args, const TensorMaps& maps, i64 tasks,
                    WarpPlace warp) {
  Ring ring;
  FOR_EACH_TASK(index, tasks) {
    const Task task(args.pass, index);
    const u32 tall_row = tall_source(args, task).first_row;
    const u32 wide_row = wide_source(args, task).first_row;
    Totals totals = {};
#pragma unroll 1
    for (int step = task.first_step; step < task.first_step + task.steps; ++step) {
      const u32 stage = ring.stage;
      shared.full[stage].wait(ring.lap);
      add_step(totals, warp, {shared.tall[stage], shared.tall_scales[stage], tall_row},
               {shared.wide[stage], shared.wide_scales[stage], wide_row}, step,
               shared.empty[stage]);
      ring.advance();
    }
    shared.outputs[warp.index].write(args, maps, task, warp, totals);
  }
  Output::finish();
}

// The loaders have a whole warpgroup, since that is the unit that can give up registers.
extern "C" __global__ void __launch_bounds__(kThreads, 1)
    multiply(GemmBlock args, i64 tasks, const __grid_constant__ TensorMaps maps) {
  extern __shared__ __align__(1024) u8 memory[];
  Shared& shared = *reinterpret_cast<Shared*>(memory);
  if (threadIdx.x < kStages) {
    shared.full[threadIdx.x].init(1 + 32);
    shared.empty[threadIdx.x].init(kWarps);
    fence_for_tma();
  }
  __syncthreads();

  // The shuffle tells ptxas that all lanes agree.
  const u32 warp = __shfl_sync(~0U, threadIdx.x / 32, 0);
  if (warp < kWarps) {
    if constexpr (kMovesRegisters) asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
    consume(shared, args, maps, tasks, {warp});
  } else {
    if constexpr (kMovesRegisters) asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
    if (warp == kWarps && is_elected()) load_codes(shared, args.pass, maps, tasks);
    if (warp == kWarps + 1) load_scales(shared, args, tasks);
  }
}
