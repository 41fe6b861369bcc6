// How a warp of a native GEMM writes its totals.

constexpr int kOutBytes = bits_of(kOut) / 8;

// Its rows go through shared memory, in boxes of a band's rows by kBoxBytes, and TMA writes them
// while the warp starts its next task. A view that TMA cannot take is written from there by hand.
template <int kRowBytes>
class StagedOutput {
  static constexpr int kBoxCols = kRowBytes / kOutBytes;
  static constexpr int kBoxes = kGroups * 8 / kBoxCols;

 public:
  INLINE void write(const GemmBlock& args, const TensorMaps& maps, const Task& task, WarpPlace warp,
                    const Totals& totals) {
    finish();
    __syncwarp();
    stage(args, task.first_col + warp.group_row(0), totals);
    fence_for_tma();
    __syncwarp();
    if (!maps.has_out) {
      copy_out(args, task, warp);
    } else if (is_elected()) {
#pragma unroll
      for (int i = 0; i < kBands * kBoxes; ++i) {
        const int down = warp.band_row(i / kBoxes);
        const int across = warp.group_row(0) + i % kBoxes * kBoxCols;
        if (down >= task.rows || across >= task.cols) continue;
        store_box(maps.out, task.first_row + down, task.first_col + across,
                  boxes_[i / kBoxes][i % kBoxes]);
      }
      commit_stores();
    }
  }

  // The boxes must stay until TMA has read them.
  INLINE static void finish() {
    if (is_elected()) wait_for_stores();
  }

 private:
  INLINE u8* place(int band, u32 row, u32 col) {
    return &boxes_[band][col / kBoxCols][swizzled<kRowBytes>(row, col % kBoxCols * kOutBytes)];
  }

  INLINE void stage(const GemmBlock& args, u32 first_col, const Totals& totals) {
#pragma unroll
    for (int group = 0; group < kGroups; ++group) {
      const u32 col = group * 8 + lane() % 4 * 2;
      const OutputColumn left(args, min(first_col + col, kN - 1U));
      const OutputColumn right(args, min(first_col + col + 1, kN - 1U));
#pragma unroll
      for (int i = 0; i < 2 * kBands; ++i) {
        const float first = left.value(totals[i / 2][group][i % 2 * 2]);
        const float second = right.value(totals[i / 2][group][i % 2 * 2 + 1]);
        u8* const to = place(i / 2, i % 2 * 8 + lane() / 4, col);
        if constexpr (kOut == f32) {
          *reinterpret_cast<float2*>(to) = {first, second};
        } else {
          *reinterpret_cast<u32*>(to) = to_pair<kOut>(first, second);
        }
      }
    }
  }

  INLINE void copy_out(const GemmBlock& args, const Task& task, WarpPlace warp) {
#pragma unroll 1
    for (int row = 0; row < 16 * kBands; ++row) {
      const int down = warp.band_row(row / 16) + row % 16;
      if (down >= task.rows) break;
      const int cols = min(task.cols - static_cast<int>(warp.group_row(0)), kGroups * 8);
#pragma unroll 1
      for (int col = lane(); col < cols; col += 32) {
        store_bits<kOut>(address<kOut>(args.out, args.pass.row_begin + task.first_row + down,
                                       task.first_col + warp.group_row(0) + col),
                         load_bits<kOut>(reinterpret_cast<char*>(place(row / 16, row % 16, col))));
      }
    }
  }

  alignas(16) u8 boxes_[kBands][kBoxes][16 * kRowBytes];
};

// Swapped or partial sums are few, and go straight from registers.
struct alignas(16) DirectOutput {
  INLINE static void write(const GemmBlock& args, const TensorMaps&, const Task& task,
                           WarpPlace warp, const Totals& totals) {
#pragma unroll
    for (int half = 0; half < 2 * kBands; ++half) {
      const int tall = warp.band_row(half / 2) + half % 2 * 8 + lane() / 4;
      if (tall >= (kSwapped ? task.cols : task.rows)) continue;
      // Only swapped sums are ever whole, and then these are all of one column.
      const OutputColumn column(args, kSwapped ? task.first_col + tall : 0);
#pragma unroll
      for (int i = 0; i < 2 * kGroups; ++i) {
        const int wide = warp.group_row(i / 2) + lane() % 4 * 2 + i % 2;
        if (wide >= (kSwapped ? task.rows : task.cols)) continue;
        const float sum = totals[half / 2][i / 2][half % 2 * 2 + i % 2];
        const i64 row = task.first_row + (kSwapped ? wide : tall);
        if constexpr (kSplits == 1) {
          column.store(args, row, sum);
        } else {
          partial_sum(args.pass, row, task.first_col + (kSwapped ? tall : wide), task.split) = sum;
        }
      }
    }
  }

  INLINE static void finish() {}
};

using Output = Either<kBoxBytes == 0, DirectOutput, StagedOutput<kBoxBytes>>::Chosen;
