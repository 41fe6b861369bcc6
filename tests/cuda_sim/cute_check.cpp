// Compares instructions/fragment_layouts.hpp with CuTe's layouts. Exits with 0 if they agree.

#include <cstdio>
#include <cute/tensor.hpp>

#include "tests/cuda_sim/instructions/fragment_layouts.hpp"

namespace {

using cuda_sim::Cell;

// `ours` and `theirs` give the position of a lane's element.
template <class Ours, class Theirs>
bool agree(const char* name, int elements, Ours ours, Theirs theirs) {
  for (int lane = 0; lane < 32; ++lane) {
    for (int index = 0; index < elements; ++index) {
      const int mine = ours(lane, index);
      const int other = theirs(lane, index);
      if (mine == other) continue;
      std::printf("%s: element %d of lane %d is at %d, but CuTe has %d\n", name, index, lane, mine,
                  other);
      return false;
    }
  }
  std::printf("%s: all %d elements agree\n", name, 32 * elements);
  return true;
}

// CuTe numbers A as M x K, B as N x K and C as M x N, with the first index varying fastest.
template <class Op>
bool mma_agrees(const char* name, int packed) {
  using Traits = cute::MMA_Traits<Op>;
  const auto a = [&](int lane, int index) {
    const Cell cell = cuda_sim::mma_a_cell(packed, lane, index);
    return cell.row + 16 * cell.col;
  };
  const auto b = [&](int lane, int index) {
    const Cell cell = cuda_sim::mma_b_cell(packed, lane, index);
    return cell.col + 8 * cell.row;
  };
  const auto c = [](int lane, int index) {
    const Cell cell = cuda_sim::mma_c_cell(lane, index);
    return cell.row + 16 * cell.col;
  };
  std::printf("%s\n", name);
  return agree("  A", 4 * packed, a, typename Traits::ALayout{}) &&
         agree("  B", 2 * packed, b, typename Traits::BLayout{}) &&
         agree("  C", 4, c, typename Traits::CLayout{});
}

// CuTe numbers the bits, once as each lane addresses them and once as each lane receives them.
template <class Op>
bool ldmatrix_agrees(const char* name, int matrices, bool transposed) {
  using Traits = cute::Copy_Traits<Op>;
  const auto addressed = [&](int lane, int index) {
    const Cell cell = cuda_sim::ldmatrix_cell(transposed, lane, index);
    return typename Traits::SrcLayout{}(cell.row, 16 * cell.col);
  };
  const auto received = [](int lane, int index) {
    return typename Traits::DstLayout{}(lane, 16 * index);
  };
  return agree(name, 2 * matrices, addressed, received);
}

}  // namespace

int main() {
  const bool all = mma_agrees<cute::SM80_16x8x16_F32F16F16F32_TN>("mma f16", 2) &&
                   mma_agrees<cute::SM80_16x8x16_F32BF16BF16F32_TN>("mma bf16", 2) &&
                   mma_agrees<cute::SM89_16x8x32_F32E4M3E4M3F32_TN>("mma e4m3", 4) &&
                   ldmatrix_agrees<cute::SM75_U32x1_LDSM_N>("ldmatrix.x1", 1, false) &&
                   ldmatrix_agrees<cute::SM75_U32x2_LDSM_N>("ldmatrix.x2", 2, false) &&
                   ldmatrix_agrees<cute::SM75_U32x4_LDSM_N>("ldmatrix.x4", 4, false) &&
                   ldmatrix_agrees<cute::SM75_U16x2_LDSM_T>("ldmatrix.x1.trans", 1, true) &&
                   ldmatrix_agrees<cute::SM75_U16x4_LDSM_T>("ldmatrix.x2.trans", 2, true) &&
                   ldmatrix_agrees<cute::SM75_U16x8_LDSM_T>("ldmatrix.x4.trans", 4, true);
  return all ? 0 : 1;
}
