// The general GEMM's epilogue, which first adds the lanes of each accumulator.
#pragma once

#include "templates/cpu/gemm_output.hpp"
#include "templates/cpu/gemm_panels.hpp"

namespace blockjit::cpu {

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
  Buffer<float, kVectorLength> sums;
  store<kAligned>(sums.data, Floats(0));
  write_rows(constants, block, tile, [&](Size row) {
    for (Size col = 0; col < kTaskCols; ++col)
      sums.data[col] = sum_of_lanes(accumulators[row * kTaskCols + col]);
    return load_floats(sums.data);
  });
}

}  // namespace blockjit::cpu
