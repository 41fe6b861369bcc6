// Turns one slice of four columns of weights into the multiplier's operands.
//
// Decoding leaves the elements of K in whatever order is cheapest. The activations are prepared in
// that same order, by `in_decoded_order`.
#pragma once

#include "templates/arm/gemm_geometry.hpp"
#include "templates/arm/tables.hpp"

namespace blockjit::arm {

/// A slice has `slice_operands()` of these. Each lane of one holds a word of one column. For a
/// multiplier of pairs they come in twos instead: two words of columns 0 and 1, then of 2 and 3.
using Operands = Buffer<U32x4, 8>;
inline Size slice_operands() { return words_as_operands(slice_length()); }

/// Writes the operands for one word of bf16 pairs.
inline void put_bf16_pairs(U32x4 pairs, Size word, Operands& to) {
  if (multiplies_f32()) {
    to.data[2 * word] = as_bits(first_bf16(pairs));
    to.data[2 * word + 1] = as_bits(second_bf16(pairs));
  } else {
    to.data[word] = pairs;
  }
}

/// Writes the operands for four values of each column, which are two words.
inline void put_bf16(const SplitBf16& values, Size word, Operands& to) {
  put_bf16_pairs(multiplies_pairs() ? values.in_order<0>() : values.in_lanes<0>(), word, to);
  put_bf16_pairs(multiplies_pairs() ? values.in_order<1>() : values.in_lanes<1>(), word + 1, to);
}

/// Writes two words that need no widening.
inline void put_words(U32x4 first, U32x4 second, Operands& to) {
  to.data[0] = multiplies_pairs() ? zip<0>(first, second) : first;
  to.data[1] = multiplies_pairs() ? zip<1>(first, second) : second;
}

inline void decode_16_bit_slice(const char* quads, Operands& to) {
  if (!multiplies_f32()) {
    put_words(load<U32x4>(quads), load<U32x4>(quads + kQuadBytes), to);
    return;
  }
  const auto widen = [](U32x4 halves) {
    return as_bits(convert<float>(reinterpret<Vector<_Float16, kLanes>>(convert<u16>(halves))));
  };
  BLOCKJIT_UNROLL
  for (Size word = 0; word < 2; ++word) {
    const auto pairs = load<U32x4>(quads + word * kQuadBytes);
    if (is_bf16(constants.b.element)) {
      put_bf16_pairs(pairs, word, to);
    } else {
      to.data[2 * word] = widen(pairs);
      to.data[2 * word + 1] = widen(pairs >> 16);
    }
  }
}

/// `quads` points at the first of the four columns, in the slice's first quad.
inline void decode_slice(const char* quads, Operands& to) {
  const auto codes = load<U8x16>(quads);
  if (constants.b.element.bits == 16) {
    decode_16_bit_slice(quads, to);
  } else if (constants.b.element.bits == 8) {
    put_bf16(e4m3_to_bf16(codes), 0, to);
  } else if (multiplies_integers()) {
    put_words(e2m1_to_int8(codes & 0xF), e2m1_to_int8(codes >> 4), to);
  } else {
    put_bf16(e2m1_to_bf16(codes & 0xF), 0, to);
    put_bf16(e2m1_to_bf16(codes >> 4), 2, to);
  }
}

/// Multiplies the four columns by their scales. NVFP4's products have 6 significant bits, and lie
/// from 2^-10 to 2688, so they are exact in bf16.
inline void scale_slice(F32x4 scales, Operands& slice) {
  BLOCKJIT_UNROLL
  for (Size i = 0; i < slice_operands(); ++i) {
    U32x4& operand = slice.data[i];
    if (multiplies_f32()) {
      operand = as_bits(as_floats(operand) * scales);
    } else {
      const F32x4 own = i % 2 == 0 ? zip<0>(scales, scales) : zip<1>(scales, scales);
      operand = reinterpret<U32x4>(trn<1>(reinterpret<U16x8>(first_bf16(operand) * own),
                                          reinterpret<U16x8>(second_bf16(operand) * own)));
    }
  }
}

/// Puts each run of 8 elements in this order.
template <int... kOrder>
Floats in_runs_of(Floats in_order) {
  constexpr auto kSource = [](int lane) {
    return lane / 8 * 8 + Buffer<int, 8>{{kOrder...}}.data[lane % 8];
  };
  return shuffle<kVectorLength, kSource>(in_order);
}

/// FP4's low nibbles are decoded before its high ones, and `SplitBf16::in_lanes` swaps the middle
/// two of every four values.
inline Floats in_decoded_order(Floats in_order) {
  const int bits = constants.b.element.bits;
  const bool stays_in_lanes = !multiplies_pairs() && !multiplies_integers();
  if (bits == 8 && stays_in_lanes) return in_runs_of<0, 2, 1, 3, 4, 6, 5, 7>(in_order);
  if (bits == 4 && stays_in_lanes) return in_runs_of<0, 4, 2, 6, 1, 5, 3, 7>(in_order);
  return bits == 4 ? in_runs_of<0, 2, 4, 6, 1, 3, 5, 7>(in_order) : in_order;
}

}  // namespace blockjit::arm
