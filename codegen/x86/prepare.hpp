#pragma once

#include "codegen/x86/assembler.hpp"
#include "codegen/x86/geometry.hpp"

namespace blockjit::x86 {

/// Emits the body of the stage that turns activations of any format into prepared rows in scratch:
/// see `PreparedLayout`.
void emit_prepare(Assembler& as, const Geometry& geometry);

/// The rows that one task prepares: a register tile's, or a part of AMX's, which has 32.
inline int prepared_rows(const Geometry& geometry) {
  return geometry.loop.uses_amx ? 4 : geometry.tiling.rows;
}

/// The sums are too small by 2 to this power, which the epilogue puts back. The largest E4M3
/// activation cannot take all of the decoder's 2^120 without overflowing, nor the largest FP4
/// weight all of its E8M0 scale.
inline int sums_loss(const Geometry& geometry) {
  if (geometry.tiling.folds_e8m0) return kFoldedE8m0Loss;
  return geometry.spec.a.scaled() && geometry.loop.has_fp8_as_f32 ? 1 : 0;
}

}  // namespace blockjit::x86
