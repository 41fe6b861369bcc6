// Dequantize. The constants give Quantized, the Format of the input, and kPlain.

extern "C" __global__ void __launch_bounds__(kThreads) dequantize(CastBlock args, i64 tasks) {
  begin_kernel();
  float global_scale = 1;
  if constexpr (Quantized::kIsNvfp4) global_scale = element_at<f32>(args.global_scale, 0, 0);

  FOR_EACH_TASK(task, tasks) {
    const Patch patch(args.pass, task);
    Piece<Quantized::kElement> codes[Patch::kTurns];
    float scales[Patch::kTurns];
    i64 row;
    int col;
    // Every load starts before the first store, which the compiler must assume could alias it.
#pragma unroll
    for (int turn = 0; turn < Patch::kTurns; ++turn) {
      if (!patch.find(turn, row, col)) continue;
      codes[turn].load(args.codes, row, col);
      scales[turn] = scale_at<Quantized>(args.scales, row, col);
    }
#pragma unroll
    for (int turn = 0; turn < Patch::kTurns; ++turn) {
      if (!patch.find(turn, row, col)) continue;
      float scale = scales[turn];
      if constexpr (Quantized::kIsNvfp4) {
        scale = args.divides != 0 ? scale / global_scale : scale * global_scale;
      }
      float values[kPiece];
#pragma unroll
      for (int i = 0; i < kPiece; ++i) values[i] = codes[turn].value(i) * scale;
      Piece<kPlain> out;
      out.set(values);
      out.store(args.plain, row, col);
    }
  }
}
