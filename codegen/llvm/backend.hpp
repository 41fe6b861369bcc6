#pragma once

#include "codegen/llvm/compiler.hpp"

namespace blockjit::ir {

/// Quantize, dequantize, relayout and the general GEMM, from templates/cpu/ through LLVM.
const Backend& backend();

/// What it compiles for one variant.
Program program_of(const Spec& spec, Target target, std::string_view variant);

}  // namespace blockjit::ir
