#pragma once

#include <cuda.h>

#include "codegen/stage.hpp"

namespace blockjit::cuda {

/// A native GEMM's last parameter. tma.cuh has the same struct.
struct TensorMaps {
  CUtensorMap a;
  CUtensorMap b;
  CUtensorMap out;
  bool has_out;
};

/// Describes the block's pass to TMA. The views of `a` and `b` must be aligned.
void encode(const GemmBoxes& boxes, const GemmBlock& block, int sm, TensorMaps& maps);

}  // namespace blockjit::cuda
