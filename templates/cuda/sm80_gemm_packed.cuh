// The sm_80 GEMM's second kernel, for bf16 activations and weights in fragment order: see
// templates/common/gpu_packing.hpp. A step of a band is one run of memory, and shared memory holds
// it unchanged.

// It takes the place of the weights' Tile.
template <typename F, int kRows>
class PackedTile {
  static constexpr int kBandBytes = band_step_bytes(bits_of(F::kElement));
  static_assert(kStep == kPackedStep && kMath == bf16);

 public:
  using Scales = TileScales<F, kRows>;
  // A packed FP4 code decodes to its value over 2^126. NVFP4's scales make up most of that, and
  // MXFP4's codes are brought to a quarter of their value, as kMagnitudes has them.
  static constexpr float kUndoFactor =
      F::kIsNvfp4 ? 0x1p126F / kMagnitudes.scale_factor : Tile<F, kRows, true>::kUndoFactor;

  class Copier {
   public:
    typename Scales::Copier scales;

    INLINE Copier(const TileRows& source, int first_step)
        : scales(source),
          from_(source.elements.bytes() +
                (source.first_row / kBandRows + first_band()) * kNextBand +
                first_step * kBandBytes + threadIdx.x * 16 % kBandBytes),
          rows_(kept(source.rows - first_band() * kBandRows)) {}

    INLINE void start(PackedTile& tile, int step) {
#pragma unroll
      for (int band = 0; band < kRows / kBandRows; band += kThreads * 16 / kBandBytes) {
        if (kN % kRows == 0 || band * kBandRows < rows_)
          copy_async(&tile.bytes_[band * kBandBytes] + threadIdx.x * 16, from_ + band * kNextBand);
      }
      from_ = kept(from_ + kBandBytes);
      tile.scales.start_copying(scales, step);
    }

   private:
    static constexpr i64 kNextBand = i64{kSteps} * kBandBytes;
    INLINE static int first_band() { return threadIdx.x * 16 / kBandBytes; }

    const char* from_;
    int rows_;
  };

  INLINE static LaneOffsets lane_offsets(u32 first_row) {
    return {kept(first_row / kBandRows * kBandBytes + threadIdx.x % 32 * 16),
            Scales::lane_offset(first_row + threadIdx.x % 32 / 4)};
  }

  INLINE void read(Fragment (&both)[2], LaneOffsets lane, int down, int slab,
                   const Fp4Table&) const {
    const int load = F::kElement == e2m1 ? slab / 2 : slab;
    const uint4 codes = *reinterpret_cast<const uint4*>(
        &bytes_[down / kBandRows * kBandBytes + load * 512] + lane.elements);
    if constexpr (F::kElement == e2m1) {
      both[0] = fp4_fragment(slab % 2 == 0 ? codes.x : codes.z,
                             scales.of_elements(lane.scales, down, slab));
      both[1] = fp4_fragment(slab % 2 == 0 ? codes.y : codes.w,
                             scales.of_elements(lane.scales, down + 8, slab));
    } else {
      both[0] = fp8_fragment(codes.x, codes.y);
      both[1] = fp8_fragment(codes.z, codes.w);
    }
  }

 private:
  // The epilogue accounts for NaNs.
  INLINE static Fragment fp8_fragment(u32 first, u32 second) {
    return {e4m3_pair<bf16, false>(first, 0), e4m3_pair<bf16, false>(first, 1),
            e4m3_pair<bf16, false>(second, 0), e4m3_pair<bf16, false>(second, 1)};
  }

  INLINE static Fragment fp4_fragment(u32 word, u32 scale) {
    Fragment pairs{packed_fp4_pair(word, 0), packed_fp4_pair(word, 1), packed_fp4_pair(word, 2),
                   packed_fp4_pair(word, 3)};
    if constexpr (!F::kIsNvfp4) pairs.multiply_by(to_pair<bf16>(0x1p124F, 0x1p124F));
    pairs.multiply_by(scale);
    return pairs;
  }

  alignas(16) u8 bytes_[kRows / kBandRows * kBandBytes];

 public:
  Scales scales;
};

extern "C" __global__ void __launch_bounds__(kThreads, 1)
    multiply_packed(GemmBlock args, i64 tasks) {
  multiply_tiles<PackedTile<B, kTileN>>(args, tasks);
}
