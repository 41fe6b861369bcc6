// How a block's scale and codes follow from its *peak*, as docs/formats.md defines them. A peak is
// the bits of the largest magnitude, undecoded, so a NaN or an infinity wins over any finite value.
//
// The constants give Quantized, kPlain and kRoundsDown.

constexpr u32 kMagnitudeBits = kPlain == f32 ? 0x7FFFFFFF : 0x7FFF;
constexpr u32 kInfinityBits = kPlain == f32 ? 0x7F800000 : kPlain == f16 ? 0x7C00 : 0x7F80;

// The larger of each half of two pairs, or a NaN if either is one.
INLINE u32 larger_pair(u32 first, u32 second) {
  u32 larger;
  if constexpr (kPlain == f16) {
    asm("max.NaN.f16x2 %0, %1, %2;" : "=r"(larger) : "r"(first), "r"(second));
  } else {
    asm("max.NaN.bf16x2 %0, %1, %2;" : "=r"(larger) : "r"(first), "r"(second));
  }
  return larger;
}

template <bool kFiniteOnly = false>
INLINE u32 peak_of(const Piece<kPlain>& piece) {
  if constexpr (kPlain != f32 && kPiece == 8 && !kFiniteOnly) {
    u32 peaks = piece.words[0] & 0x7FFF7FFF;
#pragma unroll
    for (int i = 1; i < 4; ++i) peaks = larger_pair(peaks, piece.words[i] & 0x7FFF7FFF);
    return max(peaks & 0xFFFF, peaks >> 16);
  }
  u32 peak = 0;
#pragma unroll
  for (int i = 0; i < kPiece; ++i) {
    const u32 magnitude = piece.bits(i) & kMagnitudeBits;
    peak = max(peak, kFiniteOnly && magnitude >= kInfinityBits ? 0 : magnitude);
  }
  return peak;
}

class BlockScale {
 public:
  // `global` is NVFP4's encode scale, and `inverse` its reciprocal.
  INLINE BlockScale(u32 peak, float global, float inverse) : is_finite_(peak < kInfinityBits) {
    bits_ = choose(decode<kPlain>(peak), global);
    const float scale = decode<kScale>(bits_);
    if constexpr (kScale == e4m3) {
      factor_ = scale == 0 ? 0 : 1 / (scale * inverse);
    } else if constexpr (kScale == e8m0) {
      factor_ = __uint_as_float((254 - bits_) << 23);  // Multiplying by it is dividing, exactly.
    } else {
      divisor_ = scale;
      factor_ = 1 / scale;
      needs_division_ = !(scale > 0x1p-60F && scale < 0x1p60F);
    }
  }

  // FP8 may be given a static scale, which replaces the one from the peak. The host cannot read
  // it, so one that is out of range makes the block NaN.
  INLINE void take_static_scale(const CastBlock& args) {
    if constexpr (kScale == f32) {
      if (args.global_scale.data == nullptr) return;
      divisor_ = element_at<f32>(args.global_scale, 0, 0);
      bits_ = __float_as_uint(divisor_);
      is_finite_ = is_finite_ && divisor_ >= 0x1p-118F && divisor_ <= 0x1p118F;
      needs_division_ = true;  // The peak no longer bounds the quotients.
    }
  }

  INLINE u32 bits() const {
    constexpr u32 kNan = kScale == e8m0 ? 0xFF : (1U << (bits_of(kScale) - 1)) - 1;
    return is_finite_ ? bits_ : kNan;
  }

  INLINE Piece<Quantized::kElement> codes(const Piece<kPlain>& piece) const {
    float scaled[kPiece];
    if (!needs_division_) {
#pragma unroll
      for (int i = 0; i < kPiece; ++i) scaled[i] = apply_factor(piece.value(i));
    } else {
#pragma unroll
      for (int i = 0; i < kPiece; ++i) scaled[i] = piece.value(i) / divisor_;
    }
    Piece<Quantized::kElement> result;
    result.set(scaled);
    if (!is_finite_) result.clear();
    return result;
  }

 private:
  static constexpr Type kScale = Quantized::kScale;
  static constexpr bool kIsFp4 = Quantized::kElement == e2m1;

  // A float scale must give the very result of a division. The product with its rounded reciprocal
  // does, once it is corrected by its remainder, if neither leaves the normal range. The signs are
  // arranged so that a zero keeps its own.
  INLINE float apply_factor(float value) const {
    const float product = value * factor_;
    if constexpr (bits_of(kScale) == 8) return product;
    return fmaf(-fmaf(product, divisor_, -value), factor_, product);
  }

  INLINE static u32 choose(float amax, float global) {
    const float share = amax * (kIsFp4 ? 1.0F / 6 : 1.0F / 448);
    if constexpr (kScale == e4m3) {
      return encode<e4m3>(global * share);
    } else if constexpr (kScale == e8m0 && kRoundsDown) {
      return max(static_cast<int>(encode<e8m0>(amax)) - (kIsFp4 ? 2 : 8), 0);
    } else if constexpr (kScale == e8m0) {
      return share > 0x1p-127F ? (__float_as_uint(share) + 0x7FFFFF) >> 23 : 0;
    } else {
      // Positive floats are in the order of their bits.
      constexpr u32 kLargest = kScale == f32 ? 0x7F7FFFFF : kScale == f16 ? 0x7BFF : 0x7F7F;
      return min(max(encode<kScale>(amax == 0 ? 1 : amax / 448), 1U), kLargest);
    }
  }

  bool is_finite_;
  u32 bits_;
  float factor_;
  float divisor_ = 1;
  bool needs_division_ = false;
};
