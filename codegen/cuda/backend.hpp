#pragma once

#include "codegen/plan.hpp"

namespace blockjit::cuda {

/// Every op for the GPU targets, from templates/cuda/ through NVRTC.
const Backend& backend();

}  // namespace blockjit::cuda
