// The GEMM on CUDA cores, for any Formats A and B and any strides. A task is 32 x 64 outputs, and a
// thread has 2 x 4 of them. K goes by in chunks of 32, and scales are applied to the sum of each
// *granule*: kGranule elements in which neither operand changes its scale.

constexpr int kChunk = 32;
constexpr int kGranules = kChunk / kGranule;

// One chunk of some rows of an operand, as f32. The extra column spreads it over the banks.
template <typename F, int kRows>
struct Panel {
  float elements[kChunk][kRows + 1];
  float scales[kGranules][kRows + 1];

  // Past the edges, elements are zero and the last scale repeats.
  INLINE void fill(const Matrix& matrix, const Matrix& grid, i64 first_row, i64 last_row,
                   int first_col) {
    const int across = threadIdx.x % kChunk;
    const int col = first_col + across;
#pragma unroll 2
    for (int down = threadIdx.x / kChunk; down < kRows; down += kThreads / kChunk) {
      const i64 row = least(first_row + down, last_row);
      elements[across][down] = col < kK ? element_at<F::kElement>(matrix, row, col) : 0;
      if (across % kGranule == 0) {
        scales[across / kGranule][down] = scale_at<F>(grid, row, least(col, kK - 1));
      }
    }
  }
};

// Without a number of blocks for an SM, ptxas may spill a little to fit one more.
extern "C" __global__ void __launch_bounds__(kThreads, 2) multiply(GemmBlock args, i64 tasks) {
  begin_kernel();
  constexpr i64 kTasksAcross = ceil_div<i64>(kN, 64);
  __shared__ Panel<A, 32> a;
  __shared__ Panel<B, 64> b;
  const int down = threadIdx.x / 16;
  const int across = threadIdx.x % 16;
  const Pass& pass = args.pass;

  FOR_EACH_TASK(task, tasks) {
    const i64 first_row = task / kTasksAcross * 32;
    const i64 first_col = task % kTasksAcross * 64;
    float totals[2][4] = {};
#pragma unroll 1
    for (int chunk = 0; chunk < kK; chunk += kChunk) {
      __syncthreads();
      a.fill(args.a, args.a_scales, pass.row_begin + first_row, pass.row_begin + pass.rows - 1,
             chunk);
      b.fill(args.b, args.b_scales, first_col, kN - 1, chunk);
      __syncthreads();
      if (first_row + down >= pass.rows) continue;
      float of_chunk[2][4] = {};  // Short granules would round the totals too often.
#pragma unroll 1
      for (int granule = 0; granule < kGranules; ++granule) {
        float sums[2][4] = {};
#pragma unroll 4
        for (int step = 0; step < kGranule; ++step) {
          const int k = granule * kGranule + step;
#pragma unroll
          for (int i = 0; i < 8; ++i) {
            float& sum = sums[i / 4][i % 4];
            sum = fmaf(a.elements[k][down + i / 4 * 16], b.elements[k][across + i % 4 * 16], sum);
          }
        }
#pragma unroll
        for (int i = 0; i < 8; ++i) {
          const float scale =
              a.scales[granule][down + i / 4 * 16] * b.scales[granule][across + i % 4 * 16];
          of_chunk[i / 4][i % 4] = fmaf(sums[i / 4][i % 4], scale, of_chunk[i / 4][i % 4]);
        }
      }
#pragma unroll
      for (int i = 0; i < 8; ++i) totals[i / 4][i % 4] += of_chunk[i / 4][i % 4];
    }

#pragma unroll
    for (int j = 0; j < 4; ++j) {
      if (first_col + across + 16 * j >= kN) break;
      const OutputColumn column(args, first_col + across + 16 * j);
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        const i64 row = first_row + down + 16 * i;
        if (row < pass.rows) column.store(args, row, totals[i][j]);
      }
    }
  }
}
