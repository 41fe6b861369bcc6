// A block's scale and its codes, from its *amax*. Here that is the bits of its largest magnitude,
// undecoded, so a NaN or an infinity wins over any finite value.
//
// The constants give Quantized, kPlain and kRule.

#include "templates/common/choose_scale.hpp"

constexpr u32 kMagnitudeBits = encoding_of(kPlain).magnitude_mask();
constexpr u32 kInfinityBits = encoding_of(kPlain).lowest_special();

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
INLINE u32 amax_of(const Piece<kPlain>& piece) {
  if constexpr (kPlain != f32 && kPiece == 8 && !kFiniteOnly) {
    u32 amaxes = piece.words[0] & 0x7FFF7FFF;
#pragma unroll
    for (int i = 1; i < 4; ++i) amaxes = larger_pair(amaxes, piece.words[i] & 0x7FFF7FFF);
    return max(amaxes & 0xFFFF, amaxes >> 16);
  }
  u32 amax = 0;
#pragma unroll
  for (int i = 0; i < kPiece; ++i) {
    const u32 magnitude = piece.bits(i) & kMagnitudeBits;
    amax = max(amax, kFiniteOnly && magnitude >= kInfinityBits ? 0 : magnitude);
  }
  return amax;
}

class BlockScale {
 public:
  // `global` is NVFP4's encode scale, and `inverse` its reciprocal.
  INLINE BlockScale(u32 amax, float global, float inverse) : is_finite_(amax < kInfinityBits) {
    bits_ =
        encode<kScale>(choose_scale(static_cast<ScaleRule>(kRule), encoding_of(Quantized::kElement),
                                    encoding_of(kScale), decode<kPlain>(amax), global));
    const float scale = decode<kScale>(bits_);
    if constexpr (Quantized::kIsNvfp4) {
      factor_ = element_multiplier(scale, inverse);
    } else if constexpr (kScale == e8m0) {
      factor_ = __uint_as_float((254 - bits_) << 23);  // Multiplying by it is dividing, exactly.
    } else {
      divisor_ = scale;
      factor_ = 1 / scale;
      needs_division_ = !(scale > 0x1p-60F && scale < 0x1p60F);
    }
  }

  // FP8 may be given a static scale, which replaces the one from the amax. The host cannot read
  // it, so one that is out of range makes the block NaN.
  INLINE void take_static_scale(const CastBlock& args) {
    if constexpr (kScale == f32) {
      if (args.global_scale.data == nullptr) return;
      divisor_ = element_at<f32>(args.global_scale, 0, 0);
      bits_ = __float_as_uint(divisor_);
      is_finite_ = is_finite_ && is_usable_scale(divisor_);
      needs_division_ = true;  // The amax no longer bounds the quotients.
    }
  }

  INLINE u32 bits() const { return is_finite_ ? bits_ : encoding_of(kScale).magnitude_mask(); }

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

  // With a float scale, the result must equal that of a division, which is slow. Multiplying by the
  // rounded reciprocal and then correcting by the remainder gives the same, as long as no step
  // leaves the normal range. The negations are placed so that a zero keeps its sign.
  INLINE float apply_factor(float value) const {
    const float product = value * factor_;
    if constexpr (bits_of(kScale) == 8) return product;
    return fmaf(-fmaf(product, divisor_, -value), factor_, product);
  }

  bool is_finite_;
  u32 bits_;
  float factor_;
  float divisor_ = 1;
  bool needs_division_ = false;
};
