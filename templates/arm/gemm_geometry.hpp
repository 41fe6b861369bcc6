// The sizes that follow from the Arm GEMM's constants.
#pragma once

#include "templates/arm/gemm_constants.hpp"
#include "templates/arm/instructions.hpp"
#include "templates/cpu/segments.hpp"

namespace blockjit::arm {

extern "C" const GemmConstants constants;

constexpr Size kRegisterBytes = sizeof(U32x4);
constexpr Size kTaskVectors = kTaskCols / kLanes;
/// One quad of a strip: 4 bytes of each row.
constexpr Size kQuadBytes = kStripRows * sizeof(u32);

inline bool multiplies_pairs() { return takes_row_pairs(constants.multiplier); }
inline bool multiplies_integers() { return operand_bytes(constants.multiplier) == 1; }
inline bool multiplies_f32() { return constants.multiplier == Multiplier::fmla; }

/// The bytes, and the 32-bit words, that `count` elements take as the multiplier's operands.
inline Size bytes_as_operands(Size count) { return count * operand_bytes(constants.multiplier); }
inline Size words_as_operands(Size count) { return bytes_as_operands(count) / sizeof(u32); }

/// A *slice* is the run of K that is decoded at once: one quad of codes, or two of 16-bit weights.
inline Size slice_length() { return constants.b.element.bits == 4 ? 8 : 4; }

/// The elements of K in the chunk that starts at `col`.
inline Size chunk_length(Size col) {
  return piece_length(constants.k, col, constants.chunk, constants.k % constants.chunk == 0);
}

}  // namespace blockjit::arm
