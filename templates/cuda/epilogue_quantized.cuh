// The epilogue kernel of a composite GEMM whose output is quantized.

extern "C" __global__ void __launch_bounds__(kThreads) epilogue(GpuEpilogueBlock args, i64 tasks) {
  begin_kernel();
  quantize_blocks(args.cast, EpilogueEnds(args), tasks);
}
