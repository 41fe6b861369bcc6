// The general GEMM's epilogue: out = cast(alpha * sum + bias).
#pragma once

#include "templates/common/gemm_block.hpp"
#include "templates/cpu/gemm_panels.hpp"

namespace blockjit::cpu {

/// The part of the output that a task owns. Its rows count from the start of the pass.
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

template <int kLanes>
float sum_of_lanes(Vector<float, kLanes> lanes) {
  if constexpr (kLanes == 2) {
    return lanes[0] + lanes[1];
  } else {
    return sum_of_lanes(lower_half(lanes) + upper_half(lanes));
  }
}

template <typename Lanes>
void write_outputs(const GemmBlock& block, const OutputTile& tile, const Lanes* accumulators) {
  const Floats alpha = column_values(constants.alpha, block.alpha, tile);
  // Adding -0 changes no value, not even the sign of a zero.
  const Floats bias =
      constants.bias.bits == 0 ? Floats(-0.0F) : column_values(constants.bias, block.bias, tile);
  Buffer<float, kVectorLength> sums;
  Buffer<char, sizeof(Floats)> encoded;
  store<kAligned>(sums.data, Floats(0));
  for (Size row = 0; row < tile.rows; ++row) {
    for (Size col = 0; col < kTaskCols; ++col)
      sums.data[col] = sum_of_lanes(accumulators[row * kTaskCols + col]);
    encode(constants.out, encoded.data, load_floats(sums.data) * alpha + bias, Nans::possible);
    copy_from_buffer(constants.out, block.out,
                     {block.pass.row_begin + tile.row + row, tile.col, tile.cols}, encoded.data);
  }
}

}  // namespace blockjit::cpu
