#pragma once

#include "templates/common/cast_block.hpp"

namespace blockjit::common {

/// For the GPU's kernel that takes one pass of f32 sums through the gate and the quantizer.
struct GpuEpilogueBlock {
  /// `plain` is the sums, whose rows are dense and start on 16 bytes. `codes` is the output,
  /// quantized or not. Row 0 of every matrix is the first row of the pass.
  CastBlock cast;
  RawMatrix alpha_pair;  ///< Gate's alpha and up's, or null.
  RawMatrix bias;
  /// Whether the output's rows are dense, and aligned for stores of 8 elements.
  i64 is_out_aligned = 0;
};

}  // namespace blockjit::common
