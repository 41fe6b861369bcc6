#pragma once

#include "codegen/x86/assembler.hpp"
#include "codegen/x86/geometry.hpp"

namespace blockjit::x86 {

/// Emits the body of the stage that multiplies prepared rows by weights. Each output is
/// summed in one fixed order, so no result depends on the number of threads.
void emit_multiply(Assembler& as, const Geometry& geometry);

}  // namespace blockjit::x86
