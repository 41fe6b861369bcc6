// One step of one operand's scales in the sm_80 GEMM.
//
// They travel with the codes, by `cp.async`, which cannot move less than an aligned word. So each
// scale has a word of shared memory, which first receives the word of memory that holds it. The
// thread that copied it then decodes it in place.
//
// The constants give kMath, the type that the tensor cores multiply, and kKBlock, the run of K
// whose partial sums are scaled together.

// mma_stage_bytes in codegen/cuda/sm80_planner.cpp gives its size.
template <typename F, int kRows>
class TileScales {
 public:
  // Where a scale times a code is exact in kMath, it is applied before the product.
  static constexpr bool kScalesElements = F::kIsNvfp4 || (F::kElement == e2m1 && kMath == bf16);
  static constexpr bool kScalesSums = F::kScale != none && !kScalesElements;

  // The row of scales that a thread copies from, as a matrix of one row. Past the edge, where
  // outputs are not written, the last repeats.
  struct Copier {
    RawMatrix row;
    bool has_words = false;

    INLINE explicit Copier(const TileRows& source) {
      if constexpr (kPlanes > 0) {
        const u32 r = source.clamped(own_run() * kRun) / static_cast<u32>(F::kBlockRows);
        row = {kept(scale_address<F>(source.scales, r, 0)), 0, source.scales.col_stride};
        has_words = kGroup == 4 && are_scales_in_words<F>(source.scales);
      }
    }
  };

  // Past K, where elements are zero, a scale is the last one or has zeros for bits.
  INLINE void start_copying(const Copier& from, int step) {
    if (from.has_words) {
      each_group(step, [&](u32 plane, u32 c) {
        const int left = kK % kStep == 0 ? 4 : min(max(kScaleCols<F> - static_cast<int>(c), 0), 4);
        copy_word_async(planes_[plane][own_run()],
                        scale_address<F>({from.row.data, 0, 1}, 0, left > 0 ? c : 0), left);
      });
      return;
    }
    each_group(step, [&](u32 plane, u32 c) {
#pragma unroll
      for (int i = 0; i < kGroup; ++i) {
        const char* const scale = address_of(from, c + i);
        copy_word_async(planes_[plane + i][own_run()], scale - offset_in_word(scale),
                        offset_in_word(scale) + bits_of(F::kScale) / 8);
      }
    });
  }

  // It must come after the thread's copies have arrived, and before the block's barrier.
  INLINE void decode_in_place(const Copier& from, int step) {
    if constexpr (F::kScale == f32) return;
    if (from.has_words) {
      each_group(step, [&](u32 plane, u32) { keep(plane, planes_[plane][own_run()]); });
      return;
    }
    each_group(step, [&](u32 plane, u32 c) {
      u32 bits = 0;
#pragma unroll
      for (int i = 0; i < kGroup; ++i) {
        // Zeros follow the scale in its word.
        const u32 scale =
            planes_[plane + i][own_run()] >> 8 * offset_in_word(address_of(from, c + i));
        bits |= scale << 8 * i;
      }
      keep(plane, bits);
    });
  }

  // What to multiply a K block's sums by.
  INLINE float of_sums(u32 row, int k_block) const {
    return kScalesSums ? __uint_as_float(planes_[k_block][kRuns == 1 ? 0 : row / kRun]) : 1;
  }

  // Where the lane finds the scales of its elements in `row`, for `of_elements`.
  INLINE static u32 lane_offset(u32 row) {
    return kept(4 * ((F::kIsNvfp4 ? threadIdx.x % 4 / 2 * kPlaneWords : 0) + row));
  }

  // What to multiply the lane's pairs of a slab by, `down` rows further. A word serves two slabs.
  INLINE u32 of_elements(u32 offset, int down, int slab) const {
    const u32* const first = &planes_[slab / 2 * (F::kIsNvfp4 ? 4 : 1)][down];
    return both_halves(*reinterpret_cast<const u32*>(reinterpret_cast<const u8*>(first) + offset),
                       slab % 2);
  }

 private:
  // A *plane* has one scale for each *run* of rows that must share it, and covers kWidth of K.
  static constexpr int kWidth = kScalesElements ? F::kBlockCols : kKBlock;
  static constexpr int kPlanes = F::kScale == none ? 0 : kStep / kWidth;
  static constexpr int kRun = common_divisor(kRows, F::kBlockRows);
  static constexpr int kRuns = kRows / kRun;
  // One-byte scales that follow one another are handled in *groups* of four.
  static constexpr int kGroup =
      kPlanes >= 4 && bits_of(F::kScale) == 8 && F::kBlockCols == kWidth ? 4 : 1;

  // The 8 spare words put the two NVFP4 blocks of a slab in different banks.
  static constexpr int kPlaneWords = kPlanes == 0 ? 4 : round_up(kRuns, 4) + 8;

  INLINE static u32 own_run() { return threadIdx.x % kRuns; }

  // Calls `body(plane, c)` for each of the thread's groups, which starts at column c of its row.
  template <typename Body>
  INLINE static void each_group(int step, const Body& body) {
    static_assert(kThreads % kRuns == 0);
    constexpr int kPlanesPerTurn = kThreads / kRuns * kGroup;
#pragma unroll
    for (int first = 0; first < kPlanes; first += kPlanesPerTurn) {
      const u32 plane = first + threadIdx.x / kRuns * kGroup;
      if (kPlanes % kPlanesPerTurn != 0 && plane >= kPlanes) break;
      body(plane, F::kBlockCols == kWidth ? step * kPlanes + plane
                                          : (step * kStep + plane * kWidth) / F::kBlockCols);
    }
  }

  INLINE static const char* address_of(const Copier& from, u32 c) {
    return scale_address<F>(from.row, 0, kK % kStep == 0 ? c : min(c, kScaleCols<F> - 1U));
  }

  INLINE static u32 offset_in_word(const char* scale) {
    return F::kScale == f32 ? 0 : reinterpret_cast<u64>(scale) % 4;
  }

  INLINE void keep(u32 plane, u32 bits) {
    const u32 run = own_run();
    if constexpr (kScalesElements) {
      // In NVFP4, a lane needs every second scale.
      if constexpr (F::kIsNvfp4) bits = permute(bits, 0, 0x3120);
      planes_[plane][run] = fp4_scale_pair<F>(bits, 0);
      planes_[plane + 1][run] = fp4_scale_pair<F>(bits, 1);
    } else if constexpr (kScalesSums) {
#pragma unroll
      for (int i = 0; i < kGroup; ++i)
        planes_[plane + i][run] = __float_as_uint(decode<F::kScale>(bits >> 8 * i));
    }
  }

  u32 planes_[greatest(kPlanes, 1)][kPlaneWords];
};
