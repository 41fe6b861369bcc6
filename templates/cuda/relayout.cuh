// Relayout from the Format In to Out. A task is 128 rows and 32 columns of one matrix's scales.
// A thread moves 4 columns of 4 rows that are 32 apart, which in the 128-row swizzle are adjacent.

constexpr Type kScale = In::kScale;

// Whether the thread's 16 scales are one aligned 16-byte access.
template <typename F>
INLINE bool is_one_access(const Matrix& scales) {
  return F::kTileRows == 128 && bits_of(kScale) == 8 &&
         reinterpret_cast<u64>(scales.data) % 16 == 0;
}

extern "C" __global__ void __launch_bounds__(kThreads) relayout(RelayoutBlock args, i64 tasks) {
  constexpr int kCols = kScaleCols<In>;
  constexpr int kTasksAcross = ceil_div(kCols, 32);
  const u32 rows = ceil_div(args.pass.rows, In::kBlockRows);
  const u32 out_rows =
      Out::kTileRows == 0 ? rows : ceil_div<u32>(rows, Out::kTileRows) * Out::kTileRows;
  constexpr int kOutCols = Out::kTileRows == 0 ? kCols : kPaddedScaleCols<Out>;
  const u32 bands = ceil_div(rows, 128U);

  FOR_EACH_TASK(task, tasks) {
    const i64 matrix = task / kTasksAcross / bands;
    const u32 r = task / kTasksAcross % bands * 128 + threadIdx.x / 8;
    const u32 c = task % kTasksAcross * 32 + threadIdx.x % 8 * 4;
    if (c >= kCols) continue;
    Matrix in = args.in;
    Matrix out = args.out;
    in.data += matrix * args.in_stride;
    out.data += matrix * args.out_stride;

    uint4 together{};
    if (is_one_access<In>(in))
      together = *reinterpret_cast<const uint4*>(scale_address<In>(in, r, c));
    const u32 loaded[4] = {together.x, together.y, together.z, together.w};
    u32 scales[4][4];
    u32 words[4] = {};
#pragma unroll
    for (int i = 0; i < 16; ++i) {
      const int way = i / 4;
      u32& scale = scales[way][i % 4];
      scale = 0;
      if (r + 32 * way < rows && c + i % 4 < kCols) {
        scale = is_one_access<In>(in)
                    ? loaded[way] >> 8 * (i % 4) & 0xFF
                    : load_bits<kScale>(scale_address<In>(in, r + 32 * way, c + i % 4));
      }
      words[way] |= scale << 8 * (i % 4);
    }

    if (is_one_access<Out>(out)) {
      *reinterpret_cast<uint4*>(scale_address<Out>(out, r, c)) = {words[0], words[1], words[2],
                                                                  words[3]};
      continue;
    }
#pragma unroll
    for (int i = 0; i < 16; ++i) {
      if (r + i / 4 * 32 >= out_rows || c + i % 4 >= kOutCols) continue;
      store_bits<kScale>(scale_address<Out>(out, r + i / 4 * 32, c + i % 4), scales[i / 4][i % 4]);
    }
  }
}
