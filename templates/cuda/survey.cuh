// The *survey*: the stages that find the amax of the whole tensor, in scratch. NVFP4's global scale
// takes finite elements alone.

extern "C" __global__ void begin_survey(CastBlock args, i64) {
  begin_kernel();
  *reinterpret_cast<u32*>(args.pass.scratch) = 0;
}

extern "C" __global__ void __launch_bounds__(kThreads) survey(CastBlock args, i64 tasks) {
  begin_kernel();
  u32 amax = 0;
  FOR_EACH_TASK(task, tasks) {
    const Patch patch(args.pass, task);
    Piece<kPlain> pieces[Patch::kTurns];
#pragma unroll
    for (int turn = 0; turn < Patch::kTurns; ++turn) {
      i64 row;
      int col;
      pieces[turn].clear();
      if (patch.find(turn, row, col)) pieces[turn].load(args.plain, row, col);
    }
#pragma unroll
    for (const Piece<kPlain>& piece : pieces) amax = max(amax, amax_of<Quantized::kIsNvfp4>(piece));
  }
  amax = __reduce_max_sync(~0U, amax);
  if (threadIdx.x % 32 == 0) atomicMax(reinterpret_cast<u32*>(args.pass.scratch), amax);
}

INLINE u32 surveyed_amax(const Pass& pass) { return *reinterpret_cast<const u32*>(pass.scratch); }

extern "C" __global__ void choose_global_scale(CastBlock args, i64) {
  begin_kernel();
  const float amax = decode<kPlain>(surveyed_amax(args.pass));
  *reinterpret_cast<float*>(args.global_scale.bytes()) =
      choose_encode_scale(encoding_of(Quantized::kElement), encoding_of(Quantized::kScale), amax);
}
