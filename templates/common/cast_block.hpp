#pragma once

#include "templates/common/arguments.hpp"

namespace blockjit::common {

/// For quantize, which reads `plain`, and for dequantize, which writes it.
struct CastBlock {
  Pass pass;
  RawMatrix plain;
  RawMatrix codes;
  RawMatrix scales;
  RawMatrix global_scale;  ///< NVFP4's, or FP8's static scale. Otherwise null.
  i64 divides = 0;         ///< Whether dequantize divides by that, rather than multiplying.
};

}  // namespace blockjit::common
