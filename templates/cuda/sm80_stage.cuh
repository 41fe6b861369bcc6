// How one operand of the sm_80 GEMM reaches shared memory, and goes from there to registers.
//
// A step of K is four *slabs* of 32 elements. A dot product may take K in any order, if both
// operands use the same one. So rather than follow the instruction's layout, each of the 4 lanes of
// a quad takes 8 consecutive elements of a slab, with one plain load, whatever the element's size.
//
// The constants give kMath, the type that the tensor cores multiply, and kKBlock, the run of K
// whose partial sums are scaled together.

constexpr int kSlab = 32;
static_assert(kStep == 4 * kSlab);

// Copies `bytes`, and fills the rest of 16 with zeros.
INLINE void copy_async(void* shared, const char* global, int bytes) {
  const u32 to = __cvta_generic_to_shared(shared);
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(global), "r"(bytes)
               : "memory");
}

INLINE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

template <int kStillPending>
INLINE void wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kStillPending) : "memory");
}

// One lane's 8 elements of a slab, as kMath.
struct Fragment {
  u32 words[bits_of(kMath) / 4];
};

// One step of kRows rows. mma_stage_bytes in codegen/cuda/sm80_planner.cpp gives its size.
template <typename F, int kRows>
class Tile {
  static constexpr int kBits = bits_of(F::kElement);
  static constexpr int kSlabBytes = kSlab * kBits / 8;
  static constexpr int kRowBytes = 4 * kSlabBytes;

  // An NVFP4 scale times a code is exact in 16 bits, so those are applied before the product.
  static constexpr int kScaleWidth = F::kIsNvfp4 ? 16 : kKBlock;
  static constexpr int kScales = F::kScale == none ? 0 : kStep / kScaleWidth;
  // One-byte scales that follow one another are fetched four at a time.
  static constexpr int kRun =
      kScales >= 4 && bits_of(F::kScale) == 8 && F::kBlockCols == kScaleWidth ? 4 : 1;
  static constexpr int kRuns = kRows * kScales / kRun;
  static constexpr int kRunsPerThread = ceil_div(kRuns, kThreads);

 public:
  static constexpr bool kScalesSums = kScales > 0 && !F::kIsNvfp4;

  // Scales are too small for cp.async, so they wait in registers while a step is multiplied.
  struct PendingScales {
    u32 runs[kRunsPerThread + (kRunsPerThread == 0)];
  };

  INLINE void start_copying(const TileRows& source, int step) {
    constexpr int kPiecesPerRow = kRowBytes / 16;
    constexpr int kRowsPerTurn = kThreads / kPiecesPerRow;
    constexpr int kAllBytes = static_cast<i64>(kK) * kBits / 8;
    const int across = threadIdx.x % kPiecesPerRow * 16;
    const int offset = step * kRowBytes + across;
    const int bytes = kAllBytes % kRowBytes == 0 ? 16 : min(max(kAllBytes - offset, 0), 16);
    const char* first = source.elements.at(source.first_row, 0);
#pragma unroll
    for (int turn = 0; turn < ceil_div(kRows, kRowsPerTurn); ++turn) {
      const int row = turn * kRowsPerTurn + threadIdx.x / kPiecesPerRow;
      if (kRows % kRowsPerTurn != 0 && row >= kRows) break;
      const bool exists = row < source.rows && bytes > 0;
      copy_async(&bytes_[place(row, across)],
                 exists ? first + row * source.elements.row_stride + offset : first,
                 exists ? bytes : 0);
    }
  }

  // Past the edges, where elements are zero, the last scale repeats.
  INLINE static PendingScales fetch_scales(const TileRows& source, int step) {
    PendingScales pending{};
    if constexpr (kScales > 0) {
#pragma unroll
      for (int turn = 0; turn < kRunsPerThread; ++turn) {
        const int run = min(turn * kThreads + threadIdx.x, kRuns - 1);
        const u32 row = source.clamped(run % kRows);
        const u32 col = step * kStep + run / kRows * kRun * kScaleWidth;
        pending.runs[turn] =
            fetch_run(source.scales, row / static_cast<u32>(F::kBlockRows), col / F::kBlockCols);
      }
    }
    return pending;
  }

  INLINE void keep_scales(const PendingScales& pending) {
    if constexpr (kScales > 0) {
#pragma unroll
      for (int i = 0; i < kRunsPerThread * kRun; ++i) {
        const int run = i / kRun * kThreads + threadIdx.x;
        if (kRuns % kThreads != 0 && run >= kRuns) break;
        const u32 bits = pending.runs[i / kRun] >> 8 * (i % kRun);
        u32& kept = scales_[run / kRows * kRun + i % kRun][run % kRows];
        if constexpr (F::kIsNvfp4) {
          kept = e4m3_pair<kMath>(permute(bits, 0, 0), 0);
        } else {
          kept = __float_as_uint(decode<F::kScale>(bits));
        }
      }
    }
  }

  // What to multiply a K block's sums by.
  INLINE float scale(int row, int k_block) const {
    return kScalesSums ? __uint_as_float(scales_[k_block][row]) : 1;
  }

  INLINE Fragment fragment(int row, int slab) const {
    const int lane = threadIdx.x % 4;
    const u8* from = &bytes_[place(row, slab * kSlabBytes) + lane * kBits];
    if constexpr (kBits == 16) {
      const uint4 pairs = *reinterpret_cast<const uint4*>(from);
      return {pairs.x, pairs.y, pairs.z, pairs.w};
    } else if constexpr (kBits == 8) {
      const uint2 codes = *reinterpret_cast<const uint2*>(from);
      if constexpr (kMath == e4m3) {
        return {codes.x, codes.y};
      } else {
        return {e4m3_pair<kMath>(codes.x, 0), e4m3_pair<kMath>(codes.x, 1),
                e4m3_pair<kMath>(codes.y, 0), e4m3_pair<kMath>(codes.y, 1)};
      }
    } else {
      const u32 codes = *reinterpret_cast<const u32*>(from);
      Fragment pairs;
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        pairs.words[i] = e2m1_pair<kMath>(codes, i);
        if constexpr (F::kIsNvfp4) {
          pairs.words[i] = multiply_pairs<kMath>(pairs.words[i], scales_[2 * slab + lane / 2][row]);
        }
      }
      return pairs;
    }
  }

 private:
  // Where a byte of a row lies in the tile. Each row's slabs are permuted, so that the rows that a
  // warp reads together have the same slab in different banks of shared memory.
  INLINE static int place(int row, int byte) {
    const int turn = kBits == 4 ? row / 2 % 4 : row % (128 / kSlabBytes);
    return row * kRowBytes + (byte ^ turn * kSlabBytes);
  }

  INLINE static u32 fetch_run(const RawMatrix& scales, u32 r, u32 c) {
    if (kRun == 4 && are_four_scales_a_word<F>(scales, r, c))
      return *reinterpret_cast<const u32*>(scale_address<F>(scales, r, c));
    return gather_scales<F, kRun>(scales, r, c);
  }

  alignas(16) u8 bytes_[kRows * kRowBytes];
  // The 8 spare words put the two NVFP4 blocks of a slab in different banks.
  u32 scales_[kScales + (kScales == 0)][kScales == 0 ? 4 : kRows + 8];
};
