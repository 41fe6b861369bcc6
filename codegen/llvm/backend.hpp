#pragma once

#include "codegen/plan.hpp"

namespace blockjit::ir {

/// Quantize, dequantize, relayout and the general GEMM, from templates/llvm/ through LLVM.
const Backend& backend();

}  // namespace blockjit::ir
