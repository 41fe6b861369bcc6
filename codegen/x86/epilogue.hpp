#pragma once

#include "codegen/x86/block_frame.hpp"
#include "codegen/x86/tile_map.hpp"

namespace blockjit::x86 {

/// The *epilogue*. Emits out = cast(alpha * totals + bias) for a finished block, with NaN in
/// the columns whose weights held one.
void emit_epilogue(const StageContext& context, const RowBlock& rows);

}  // namespace blockjit::x86
