// The epilogue kernel of a composite GEMM whose output is quantized.

// Without the second launch bound, ptxas may spill registers to fit one more block on an SM.
extern "C" __global__ void __launch_bounds__(kThreads, 2)
    epilogue(GpuEpilogueBlock args, i64 tasks) {
  begin_kernel();
  quantize_blocks(args.cast, EpilogueEnds(args), tasks);
}
