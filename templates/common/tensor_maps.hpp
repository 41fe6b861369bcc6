#pragma once

#include "templates/common/basics.hpp"

namespace blockjit::common {

/// The driver's `CUtensorMap`: a matrix, and the size and swizzle of the boxes that TMA copies.
struct alignas(64) TensorMap {
  u64 opaque[16];  // NOLINT(modernize-avoid-c-arrays): the templates have no standard library.
};

/// The last parameter of an sm_90 GEMM.
struct TensorMaps {
  TensorMap a;
  TensorMap b;
  TensorMap out;
  bool has_out;  ///< Otherwise TMA cannot take the output's view, and the kernel writes it itself.
};

}  // namespace blockjit::common
