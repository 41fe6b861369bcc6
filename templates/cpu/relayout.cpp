// Relayout copies each row of scales into a buffer, and out of it in another layout. Each stage has
// its tasks once for each matrix of a stack.

#include "templates/common/relayout_block.hpp"
#include "templates/cpu/relayout_constants.hpp"
#include "templates/cpu/scales.hpp"

namespace blockjit::cpu {

extern "C" const RelayoutConstants constants;

namespace {

/// Rows are copied this many columns at a time, so that the swizzled tiles or the columns that they
/// touch stay in the cache.
constexpr Size kColsAtOnce = 64;

RawMatrix matrix_of_stack(const RawMatrix& first, i64 stride, Size matrix) {
  return {first.bytes() + matrix * stride, first.row_stride, first.col_stride};
}

}  // namespace

extern "C" {

void clear(const RelayoutBlock& __restrict block, Size matrix) {
  clear_padding(constants.out, matrix_of_stack(block.out, block.out_stride, matrix),
                block.pass.rows);
}

void relayout(const RelayoutBlock& __restrict block, Size task) {
  const Size rows = ceil_div<Size>(block.pass.rows, constants.in.block_rows);
  const Size tasks_in_matrix = ceil_div(rows, kRelayoutTaskRows);
  const Size first_row = task % tasks_in_matrix * kRelayoutTaskRows;
  const Size row_end = least(first_row + kRelayoutTaskRows, rows);
  const RawMatrix in = matrix_of_stack(block.in, block.in_stride, task / tasks_in_matrix);
  const RawMatrix out = matrix_of_stack(block.out, block.out_stride, task / tasks_in_matrix);

  Buffer<char, kColsAtOnce * sizeof(float)> buffer;
  for (Size c = 0; c < constants.in.scale_cols; c += kColsAtOnce) {
    const Size count = piece_length(constants.in.scale_cols, c, kColsAtOnce,
                                    constants.in.scale_cols % kColsAtOnce == 0);
    for (Size r = first_row; r < row_end; ++r) {
      move_scales<Move::to_buffer>(constants.in, in, r, c, count, buffer.data);
      move_scales<Move::to_grid>(constants.out, out, r, c, count, buffer.data);
    }
  }
}

}  // extern "C"

}  // namespace blockjit::cpu
