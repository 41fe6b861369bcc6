#pragma once

#include "codegen/x86/geometry_main_loop.hpp"

namespace blockjit::x86 {

/// How the columns of the output are divided: into tasks, those into blocks, those into panels, and
/// those into strips. `Tiling` gives the rows.
struct TileMapShape {
  TileMapShape(const GemmSpec& spec, const Tiling& tiling, const MainLoopShape& loop,
               const Isa& isa)
      : panels(loop.lanes_along_k ? kYmmLanes / loop.strips : tiling.panels),
        strip_cols(loop.lanes_along_k ? 1 : isa.lanes()),
        panel_cols(loop.strips * strip_cols),
        block_cols(panels * panel_cols),
        task_cols(tiling.panels * tiling.vectors * isa.lanes()),
        segments(static_cast<int>(ceil_div(spec.k, std::int64_t{tiling.segment_chunks} * kChunk))),
        tasks_across(ceil_div(spec.n, task_cols) * (tiling.splits_k ? segments : 1)) {}

  int panels;  ///< In a block.
  int strip_cols;
  int panel_cols;
  int block_cols;
  /// If its blocks are narrow, a task takes several, to be worth starting.
  int task_cols;
  int segments;  ///< Of K.
  std::int64_t tasks_across;
};

}  // namespace blockjit::x86
