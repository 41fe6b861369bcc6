// The epilogue of any GEMM template: out = cast(alpha * sum + bias).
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

/// The values of alpha or of the bias for a tile's columns.
inline Floats column_values(const Encoding& type, const RawMatrix& vector, const OutputTile& tile) {
  Buffer<char, 2 * sizeof(Floats)> buffer;
  copy_to_buffer(type, vector, {0, tile.col, tile.cols}, buffer.data);
  return decode(type, buffer.data);
}

/// `types` has the encodings `out`, `alpha` and `bias`. `sums_of(row)` gives a row of the tile.
template <typename Types, typename SumsOf>
void write_rows(const Types& types, const GemmBlock& block, const OutputTile& tile,
                const SumsOf& sums_of) {
  const Floats alpha = column_values(types.alpha, block.alpha, tile);
  // Adding -0 changes no value, not even the sign of a zero.
  const Floats bias =
      types.bias.bits == 0 ? Floats(-0.0F) : column_values(types.bias, block.bias, tile);
  Buffer<char, sizeof(Floats)> encoded;
  for (Size row = 0; row < tile.rows; ++row) {
    encode(types.out, encoded.data, sums_of(row) * alpha + bias, Nans::possible);
    copy_from_buffer(types.out, block.out,
                     {block.pass.row_begin + tile.row + row, tile.col, tile.cols}, encoded.data);
  }
}

}  // namespace blockjit::cpu
