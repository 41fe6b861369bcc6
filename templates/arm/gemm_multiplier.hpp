// One register of partial sums: how products are added to it, and how it is scaled.
//
// Register (row, vector) of a tile holds four columns of that row. With a multiplier of pairs, an
// even row's register holds columns 0 and 1 of both rows, and the next one's columns 2 and 3.
//
// `bfdot` and `bfmmla` are not IEEE operations, but they keep the bounds of docs/formats.md:
// - A product of two bf16 values fits an f32, so only the additions round. They round to odd, which
//   errs by under one unit in the last place, and has no bias. A partial sum has at most 128 terms,
//   and `fmla` adds it to the accumulator.
// - They flush subnormals. No code decodes to one, and no scale passes through them but NVFP4's.
//   So a decoded code is at least 2^-10, whose product with an activation of 1e-30 is still normal.
#pragma once

#include "templates/arm/gemm_activations.hpp"

namespace blockjit::arm {

/// Integer sums start from this float's bits, whose last place is worth 1. They stay under 2^18, so
/// subtracting it again converts them exactly, in a quarter of the time that `scvtf` takes.
constexpr float kIntegerOffset = 0x1.8p23F;

/// What a K block's sums start from.
class InitialSums {
 public:
  /// Zeroing a register is free, but a copy takes a vector unit. So each is a load.
  [[nodiscard]] U32x4 next() const { return multiplies_integers() ? offset_ : U32x4(0); }

 private:
  volatile U32x4 offset_ = as_bits(kIntegerOffset);
};

/// Adds the products of one operand of weights, which is number `word` of the step. `activations`
/// are the tile's, from the start of that step.
inline U32x4 add_products(U32x4 sums, const char* activations, Size row, Size word, U32x4 weights) {
  const Size turn_words = turn_bytes() / sizeof(u32);
  const Size first_row = multiplies_pairs() ? row / 2 * 2 : row;
  const Size turn = word / turn_words * constants.tile_rows + first_row;
  const char* const from = activations + turn * turn_bytes();
  const auto whole = load<U32x4, kAligned>(from);
  // LLVM lets the instruction pick the lane only if that has the type of its sums. That is
  // also why it is cast directly below: `reinterpret` would go by way of integers.
  const F32x4 one_float = load<F32x4, kAligned>(from)[word % kLanes];
  const U32x4 one_word = whole[word % kLanes];

  const F32x4 floats = as_floats(sums);
  const auto integers = reinterpret<I32x4>(sums);
  switch (constants.multiplier) {
    case Multiplier::fmla:
      return as_bits(multiply_add(as_floats(weights), one_float, floats));
    case Multiplier::bfdot:
      return as_bits(
          bfdot(floats, reinterpret<Bf16x8>(weights), reinterpret_cast<Bf16x8>(one_float)));
    case Multiplier::bfmmla:
      return as_bits(bfmmla(floats, reinterpret<Bf16x8>(whole), reinterpret<Bf16x8>(weights)));
    case Multiplier::sdot:
      return reinterpret<U32x4>(
          sdot(integers, reinterpret<U8x16>(weights), reinterpret<U8x16>(one_word)));
    case Multiplier::smmla:
      return reinterpret<U32x4>(
          smmla(integers, reinterpret<U8x16>(whole), reinterpret<U8x16>(weights)));
  }
  __builtin_unreachable();
}

/// The activations' scale for each lane of a register of `row`.
inline F32x4 row_scales(const char* scales, Size row) {
  return multiplies_pairs() ? load<F32x4, kAligned>(scales + row / 2 * kRegisterBytes)
                            : F32x4(load<float>(scales + row * sizeof(float)));
}

/// The weights' scale for each lane, from those of the register's four columns.
inline F32x4 column_scales(F32x4 scales, Size row) {
  if (!multiplies_pairs()) return scales;
  return row % 2 == 0 ? join_halves<0>(scales, scales) : join_halves<1>(scales, scales);
}

/// Adds a K block's sums to their accumulator, times whichever of the two scales are to be applied.
inline F32x4 add_scaled(F32x4 accumulator, U32x4 sums, Size row, const char* a_scales,
                        F32x4 b_scales) {
  const F32x4 values = multiplies_integers() ? as_floats(sums) - kIntegerOffset : as_floats(sums);
  const bool scales_a = constants.a.scale.bits != 0;
  const bool scales_b = constants.b.scale.bits != 0 && !constants.scales_panels;
  if (!scales_a && !scales_b) return accumulator + values;
  const F32x4 of_a = scales_a ? row_scales(a_scales, row) : F32x4(1);
  const F32x4 of_b = scales_b ? column_scales(b_scales, row) : F32x4(1);
  return multiply_add(values, of_a * of_b, accumulator);
}

/// One row of a task's accumulators, in the order of its columns.
inline Floats row_of(const F32x4* accumulators, Size row) {
  if (!multiplies_pairs()) return load<Floats, kAligned>(accumulators + row * kTaskVectors);
  const F32x4* const pair = accumulators + row / 2 * 2 * kTaskVectors;
  const auto left = load<Floats, kAligned>(pair);
  const auto right = load<Floats, kAligned>(pair + kTaskVectors);
  constexpr auto kUpper = [](int col) { return col / 4 * 4 + col / 2 % 2 * 32 + col % 2; };
  constexpr auto kLower = [](int col) { return col / 4 * 4 + col / 2 % 2 * 32 + col % 2 + 2; };
  return row % 2 == 0 ? shuffle<kTaskCols, kUpper>(left, right)
                      : shuffle<kTaskCols, kLower>(left, right);
}

}  // namespace blockjit::arm
