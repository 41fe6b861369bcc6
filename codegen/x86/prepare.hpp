#pragma once

#include "codegen/x86/assembler.hpp"
#include "codegen/x86/geometry.hpp"

namespace blockjit::x86 {

/// Emits the body of the stage that turns activations of any format into records.
void emit_prepare(Assembler& as, const Geometry& geometry);

/// By one task. AMX's register tiles are so tall that a task takes only part of one.
inline int prepared_rows(const Geometry& geometry) {
  return geometry.tiles() ? 4 : geometry.tiling.rows;
}

/// The power of two that the records lack, for the epilogue to put back. The largest E4M3
/// activation cannot take all of the decoder's 2^120 without overflowing.
inline int prepare_loss(const Geometry& geometry) {
  return geometry.spec.a.scaled() && geometry.fp8_as_floats() ? 1 : 0;
}

}  // namespace blockjit::x86
