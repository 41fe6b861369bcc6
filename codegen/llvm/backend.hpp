#pragma once

#include "codegen/llvm/compiler.hpp"
#include "codegen/llvm/recipe.hpp"

namespace blockjit::ir {

/// Quantize, dequantize, relayout and the general GEMM, from templates/cpu/ through LLVM.
const Backend& backend();

/// The template of this name, with its constants and the stages that the variant runs.
Program bind_template(std::string_view name, const Constants& constants, const Variant& variant,
                      Target target);

}  // namespace blockjit::ir
