// The tile map of both GEMM templates, and their epilogue: out = cast(alpha * sum + bias).
#pragma once

#include "templates/common/gemm_block.hpp"
#include "templates/cpu/segments.hpp"

namespace blockjit::cpu {

/// The part of the output that a task owns. Its rows count from the start of the pass, and it is at
/// most a vector wide.
struct OutputTile {
  Size row;
  Size rows;
  Size col;
  Size cols;
};

/// The tile map, for tasks that are `task_cols` wide. Neighbouring tasks share their rows.
inline OutputTile tile_of(const CommonGemmConstants& c, Size task_cols, const GemmBlock& block,
                          Size task) {
  const Size tasks_across = ceil_div(c.n, task_cols);
  const Size row = task / tasks_across * c.task_rows;
  const Size col = task % tasks_across * task_cols;
  return {.row = row,
          .rows = piece_length(block.pass.rows, row, c.task_rows),
          .col = col,
          .cols = piece_length(c.n, col, task_cols, c.n % task_cols == 0)};
}

/// The values of alpha or of the bias for a tile's columns.
inline Floats column_values(const Encoding& type, const RawMatrix& vector, const OutputTile& tile) {
  Buffer<char, 2 * sizeof(Floats)> buffer;
  copy_to_buffer(type, vector, {0, tile.col, tile.cols}, buffer.data);
  return decode(type, buffer.data);
}

/// `sums_of(row)` gives a row of the tile.
template <typename SumsOf>
void write_rows(const CommonGemmConstants& c, const GemmBlock& block, const OutputTile& tile,
                const SumsOf& sums_of) {
  const Floats alpha = column_values(c.alpha, block.alpha, tile);
  // Adding -0 changes no value, not even the sign of a zero.
  const Floats bias = c.bias.bits == 0 ? Floats(-0.0F) : column_values(c.bias, block.bias, tile);
  Buffer<char, sizeof(Floats)> encoded;
  for (Size row = 0; row < tile.rows; ++row) {
    encode(c.out, encoded.data, sums_of(row) * alpha + bias, Nans::possible);
    copy_from_buffer(c.out, block.out, {block.pass.row_begin + tile.row + row, tile.col, tile.cols},
                     encoded.data);
  }
}

}  // namespace blockjit::cpu
