#pragma once

#include "codegen/x86/block_frame.hpp"

/// The *tile map*: which rows and columns of the output a task has, and which part of K.
namespace blockjit::x86 {

/// One block of rows of a pass, as variables on the stack. Both stages find their prepared rows
/// through it.
struct RowBlock {
  Address first_row;     ///< Counted from the start of the pass.
  Address rows;          ///< The rows that exist.
  Address chunk_stride;  ///< The bytes of one chunk's prepared rows, in whole register tiles.
  Address activations;   ///< The block's first prepared row.

  /// Emits the code that fills the variables for the block whose number is in rax.
  /// Clobbers rcx and rdx.
  RowBlock(Assembler& as, const Geometry& geometry);
};

/// A task of the multiply stage: one block of rows, by the columns from `BlockFrame::first_col` up
/// to `cols_end`. Neighbouring tasks share their rows, so a thread's activations stay in its cache.
/// If K is split, the tasks of one tile are consecutive, and `BlockFrame::task_start` tells them
/// apart.
struct TaskTile {
  Address cols_end;
  RowBlock rows;

  /// Emits the code that finds the tile of the task whose number is in rsi.
  static TaskTile find(const StageContext& context);

  /// Emits a loop over the task's blocks of columns, which sets `BlockFrame::cols` for each.
  void each_block(const StageContext& context, const Emit& body) const;
};

}  // namespace blockjit::x86
