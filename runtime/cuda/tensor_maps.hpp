#pragma once

#include "codegen/stage.hpp"
#include "templates/common/gemm_block.hpp"
#include "templates/common/tensor_maps.hpp"

namespace blockjit::cuda {

/// Describes the block's pass to TMA. The views of `a` and `b` must be aligned.
void encode(const GemmBoxes& boxes, const common::GemmBlock& block, int sm,
            common::TensorMaps& maps);

}  // namespace blockjit::cuda
