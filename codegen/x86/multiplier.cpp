#include "codegen/x86/multiplier.hpp"

#include "codegen/x86/elements.hpp"
#include "codegen/x86/lookup_decoder.hpp"

namespace blockjit::x86 {
namespace {

// Multiplies both bf16 values in each lane by that lane's scale. E2M1 times E4M3 fits bf16, so the
// low half of each f32 product is zero, and dropping it rounds nothing.
void scale_pairs(Assembler& as, const Vector& pairs, const Vector& scales, const Vector& first) {
  as.vpslld(first, pairs, 16);
  as.and_bits(pairs, pairs, as.splat(0xFFFF0000));
  as.vmulps(first, first, scales);
  as.vmulps(pairs, pairs, scales);
  as.vpsrld(first, first, 16);
  as.or_bits(pairs, pairs, first);
}

}  // namespace

// The power of two must come first, since a scale may be too small to take it.
void Multiplier::scale_floats(const Vector& weights, const Vector& scales, int excess) {
  if (geometry.tiling.folds_e8m0)
    as.vmulps(weights, weights, as.splat(power_of_two(-excess - kFoldedE8m0Loss)));
  as.vmulps(weights, weights, scales);
}

// Decoding runs before any partial sum is started, so it may use every register but the decoder's.
void Multiplier::decode_with(LookupDecoder& decoder) {
  const std::array weights{as.vector(0), as.vector(1)};
  const Vector scales = as.vector(2);
  const Vector temp = as.vector(3);
  const int vectors = decode_step() * geometry.prepared.value_bytes / kFloatBytes;
  for (int strip = 0; strip < strips(); ++strip) {
    if (geometry.loop.scales_weights)
      as.vmovaps(scales, ptr[kScales + strip * geometry.isa.vector_bytes()]);
    for (int vector = 0; vector < vectors; vector += 2) {
      decoder.two(weights, quad(strip, vector / decoder.vectors()), vector % decoder.vectors(),
                  temp);
      for (const int i : {0, 1}) {
        if (geometry.loop.scales_weights && geometry.loop.uses_bf16) {
          scale_pairs(as, weights[i], scales, temp);
        } else if (geometry.loop.scales_weights) {
          scale_floats(weights[i], scales, 0);
        }
        as.vmovaps(decoded(vector + i, strip), weights[i]);
      }
    }
  }
}

}  // namespace blockjit::x86
