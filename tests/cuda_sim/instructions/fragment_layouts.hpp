#pragma once

// Which matrix element a lane holds, from the PTX manual's sections on mma, wgmma and ldmatrix.
// `index` counts a lane's elements from the low bits of its first register. `packed` is the number
// of elements in a register: 2 for k16, 4 for k32, 8 for k64. cute_check.cpp compares these with
// CuTe's.

namespace cuda_sim {

struct Cell {
  int row;
  int col;
};

// A is 16 x K.
constexpr Cell mma_a_cell(int packed, int lane, int index) {
  const int reg = index / packed;
  return {lane / 4 + 8 * (reg % 2), (lane % 4 + 4 * (reg / 2)) * packed + index % packed};
}

// B is K x 8.
constexpr Cell mma_b_cell(int packed, int lane, int index) {
  const int reg = index / packed;
  return {(lane % 4 + 4 * reg) * packed + index % packed, lane / 4};
}

// C and D are 16 x 8.
constexpr Cell mma_c_cell(int lane, int index) {
  return {lane / 4 + 8 * (index / 2), 2 * (lane % 4) + index % 2};
}

// The lanes that give the block scales of a row of A and a column of B. The instruction's thread
// selectors choose a pair of each four lanes for A, and one of each four for B.
constexpr int mma_a_scale_lane(int row, int pair) { return row % 8 * 4 + 2 * pair + row / 8; }
constexpr int mma_b_scale_lane(int col, int thread) { return col * 4 + thread; }

// D is 64 x N, and a warpgroup has 128 threads.
constexpr Cell wgmma_d_cell(int thread, int index) {
  const Cell cell = mma_c_cell(thread % 32, index % 4);
  return {thread / 32 * 16 + cell.row, index / 4 * 8 + cell.col};
}

// The row is the lane that gave its address, and the column counts 16-bit elements from there.
constexpr Cell ldmatrix_cell(bool transposed, int lane, int index) {
  const int first_row = 8 * (index / 2);
  const int across = 2 * (lane % 4) + index % 2;
  return transposed ? Cell{first_row + across, lane / 4} : Cell{first_row + lane / 4, across};
}

}  // namespace cuda_sim
