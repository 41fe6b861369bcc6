#pragma once

#include "templates/common/basics.hpp"

namespace blockjit::common {

/// How quantize chooses a block's scale. docs/formats.md defines each rule.
enum class ScaleRule {
  quotient,          ///< A float scale, by which the block's amax becomes the largest code.
  with_global,       ///< NVFP4: the same times the tensor's global scale.
  power_of_two_up,   ///< E8M0, rounded so that no element saturates.
  power_of_two_down  ///< E8M0, from the exponent of the amax alone.
};

/// Whether a global or static scale is usable. Outside this range, a finite input could give a NaN
/// or lose a whole block.
inline constexpr float kLargestGivenScale = 0x1p118F;
BLOCKJIT_SHARED constexpr bool is_usable_scale(float scale) {
  return scale >= 1 / kLargestGivenScale && scale <= kLargestGivenScale;
}

}  // namespace blockjit::common
