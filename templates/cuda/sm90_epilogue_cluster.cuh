// The epilogue of an sm_90 GEMM whose K is split among the blocks of a cluster. Each block has one
// task.
//
// A *patch* is the 16x8 accumulators that a warp has for one band and one group. The patches are
// dealt out to the blocks in turn. Every block sends its sums for a patch to the patch's owner,
// which adds them in the order of K and writes the result.

class Output {
  static constexpr int kPatches = kBands * kGroups * kWarps;
  static constexpr int kMostOwned = ceil_div(kPatches, kFixedParts);

 public:
  INLINE void init() {
    arrived_.init(1);
    arrived_.arrive_and_expect(owned() * sizeof(parts_[0]));
  }

  INLINE void write(const GemmBlock& args, const TensorMaps&, const Task& task, WarpPlace warp,
                    const Accumulators& accumulators) {
#pragma unroll
    for (int i = 0; i < kBands * kGroups; ++i) {
      const u32 patch = i * kWarps + warp.index;
      send_to_block(patch % kFixedParts, parts_[patch / kFixedParts][task.part][lane()],
                    accumulators[i / kGroups][i % kGroups], arrived_);
    }
    wait_for_other_blocks(arrived_);
#pragma unroll 1
    for (u32 slot = warp.index; slot < owned(); slot += kWarps) {
      float4 sum = parts_[slot][0][lane()];
#pragma unroll
      for (int split = 1; split < kFixedParts; ++split) {
        const float4 part = parts_[slot][split][lane()];
        sum = {sum.x + part.x, sum.y + part.y, sum.z + part.z, sum.w + part.w};
      }
      store_patch(args, task, slot * kFixedParts + cluster_rank(), {sum.x, sum.y, sum.z, sum.w});
    }
  }

  INLINE static void finish() {}

 private:
  INLINE static u32 owned() { return (kPatches + kFixedParts - 1 - cluster_rank()) / kFixedParts; }

  INLINE static void store_patch(const GemmBlock& args, const Task& task, u32 patch,
                                 const float (&sums)[4]) {
    const WarpPlace warp{patch % kWarps};
    const int tall = warp.band_row(patch / kWarps / kGroups) + lane() / 4;
    const int wide = warp.group_row(patch / kWarps % kGroups) + lane() % 4 * 2;
    // A lane has two rows of two columns.
#pragma unroll
    for (int across = 0; across < 2; ++across) {
      const int col = kSwapped ? tall + 8 * across : wide + across;
      if (col >= task.cols) continue;
      const OutputColumn column(args, task.first_col + col);
#pragma unroll
      for (int down = 0; down < 2; ++down) {
        const int row = kSwapped ? wide + down : tall + 8 * down;
        const float sum = sums[kSwapped ? 2 * across + down : 2 * down + across];
        if (row < task.rows) column.store(args, task.first_row + row, sum);
      }
    }
  }

  float4 parts_[kMostOwned][kFixedParts][32];
  Barrier arrived_;
};
