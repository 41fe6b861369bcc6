#pragma once

#include "codegen/x86/geometry_tile_map.hpp"

namespace blockjit::x86 {

/// A block's f32 accumulators on the stack, which the main loop adds to and the epilogue reads.
struct AccumulatorLayout {
  AccumulatorLayout(const MainLoopShape& loop, const TileMapShape& map, const Isa& isa)
      : bytes(loop.lanes_along_k ? isa.vector_bytes() : kFloatBytes),
        row_bytes(map.block_cols * bytes) {}

  int bytes;  ///< For one output: a float, or with lanes along K a whole vector.
  int row_bytes;
};

}  // namespace blockjit::x86
