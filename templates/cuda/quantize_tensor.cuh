// Quantize with one scale for the whole tensor, whose amax the survey has found.

extern "C" __global__ void __launch_bounds__(kThreads) quantize(CastBlock args, i64 tasks) {
  begin_kernel();
  BlockScale scale(surveyed_amax(args.pass), 1, 1);
  scale.take_static_scale(args);
  zero_padding<Quantized>(args.scales, args.pass.rows);
  if (blockIdx.x == 0 && threadIdx.x == 0)
    store_bits<Quantized::kScale>(args.scales.bytes(), scale.bits());

  FOR_EACH_TASK(task, tasks) {
    // The last tasks go first, as the survey has left their input in the L2 cache.
    const Patch patch(args.pass, tasks - 1 - task);
    Piece<kPlain> pieces[Patch::kTurns];
    i64 row;
    int col;
#pragma unroll
    for (int turn = 0; turn < Patch::kTurns; ++turn) {
      if (patch.find(turn, row, col)) pieces[turn].load(args.plain, row, col);
    }
#pragma unroll
    for (int turn = 0; turn < Patch::kTurns; ++turn) {
      if (patch.find(turn, row, col)) scale.codes(pieces[turn]).store(args.codes, row, col);
    }
  }
}
