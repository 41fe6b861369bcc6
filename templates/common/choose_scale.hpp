// How a block's scale follows from its *amax*, the largest magnitude in it. The CPU and the GPU
// must give the same bytes, so both run these lines, and each step is one IEEE operation.
#pragma once

#include "templates/common/float_bits.hpp"
#include "templates/common/scale_rule.hpp"

namespace blockjit::common {

/// The scale, before it is encoded. E8M0's encoder drops the mantissa, and the others round to
/// nearest. `global` is NVFP4's encode scale.
template <typename Floats>
BLOCKJIT_KERNEL_CODE Floats choose_scale(ScaleRule rule, const Encoding& element,
                                         const Encoding& scale, Floats amax, float global) {
  using Bits = decltype(as_bits(amax));
  if (rule == ScaleRule::quotient) {
    const Floats in_range =
        at_least(at_most(amax / element.largest, scale.largest), scale.smallest);
    return amax == 0 ? Floats(1) : in_range;
  }
  if (rule == ScaleRule::power_of_two_down) {
    const Bits largest_power = as_bits(Floats(element.largest)) & kF32ExponentMask;
    const Bits lower_by = largest_power - (kF32Bias << kF32MantissaBits);
    return as_floats(greatest(as_bits(amax), lower_by) - lower_by);
  }
  // These two rules multiply by the reciprocal, which does not always equal the quotient.
  const Floats share = amax * (1 / element.largest);
  if (rule == ScaleRule::with_global) return global * share;
  // Any mantissa bit carries into the exponent. Byte 0 already covers everything up to 2^-127.
  return share > 0x1p-127F ? as_floats(as_bits(share) + 0x7FFFFF) : Floats(0);
}

/// What NVFP4's elements are multiplied by. `inverse_global` is 1 over the encode scale.
template <typename Floats>
BLOCKJIT_KERNEL_CODE Floats element_multiplier(Floats scale, float inverse_global) {
  return scale == 0 ? Floats(0) : 1 / (scale * inverse_global);
}

/// NVFP4's encode scale: the one that gives a block with the tensor's amax the largest scale.
BLOCKJIT_KERNEL_CODE float choose_encode_scale(const Encoding& element, const Encoding& scale,
                                               float amax) {
  return amax == 0 ? 1 : least(element.largest * scale.largest / amax, kLargestGivenScale);
}

}  // namespace blockjit::common
