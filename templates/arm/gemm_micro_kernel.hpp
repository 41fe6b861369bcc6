// The micro-kernel: one chunk of K, for one register tile.
#pragma once

#include "templates/arm/gemm_multiplier.hpp"
#include "templates/arm/gemm_weight_scales.hpp"
#include "templates/arm/gemm_weights.hpp"

namespace blockjit::arm {

constexpr Size kStripVectors = kStripRows / kLanes;
constexpr Size kMostTileRegisters = 16;

inline Size tile_vectors() { return constants.tile_cols / kLanes; }
inline Size tile_registers() { return constants.tile_rows * tile_vectors(); }

/// Where a strip's panel has the operands of the slice at `at`, for four of its columns.
inline Size panel_offset(Size at, Size vector) {
  return bytes_as_operands(at) * kStripRows + vector * slice_operands() * kRegisterBytes;
}

/// All start at the tile's first row and column.
struct TileOperands {
  const char* activations;
  /// Each strip's panel if the variant keeps those, and otherwise its quads.
  Buffer<const char*, kMostTileCols / kStripRows> strips;
  const F32x4* weight_scales;
  const char* scale_codes = nullptr;  ///< Read in their place if `decodes_scales_late()`.
  F32x4* accumulators;                ///< In rows of `kTaskVectors`.
};

template <typename Register>
using TileRegisters = Buffer<Register, kMostTileRegisters>;

/// The operands of the slice at `offset` in the step at `at`.
inline void fetch_slice(const TileOperands& tile, Size at, Size offset, Size vector, Operands& to) {
  const char* const strip = tile.strips.data[vector / kStripVectors];
  const Size in_strip = vector % kStripVectors;
  if (!constants.keeps_panels) {
    decode_slice(strip + quad_offset(at) + quad_offset(offset) + in_strip * kRegisterBytes, to);
    return;
  }
  const char* const from = strip + panel_offset(at, 0) + panel_offset(offset, in_strip);
  BLOCKJIT_UNROLL
  for (Size i = 0; i < slice_operands(); ++i)
    to.data[i] = load<U32x4, kAligned>(from + i * kRegisterBytes);
}

inline void multiply_step(const TileOperands& tile, Size at, TileRegisters<U32x4>& sums) {
  const char* const activations = tile.activations + prepared_offset(at);
  // With a multiplier of pairs, each operand of weights serves every other register.
  const Size row_stride = multiplies_pairs() ? 2 : 1;
  BLOCKJIT_UNROLL
  for (Size offset = 0; offset < constants.step; offset += slice_length()) {
    BLOCKJIT_UNROLL
    for (Size vector = 0; vector < tile_vectors(); ++vector) {
      Operands weights;
      fetch_slice(tile, at, offset, vector, weights);
      BLOCKJIT_UNROLL
      for (Size i = 0; i < slice_operands(); ++i) {
        BLOCKJIT_UNROLL
        for (Size first_row = 0; first_row < constants.tile_rows; first_row += row_stride) {
          const Size row = first_row + i % row_stride;
          U32x4& own = sums.data[row * tile_vectors() + vector];
          own = add_products(own, activations, row, words_as_operands(offset) + i, weights.data[i]);
        }
      }
    }
  }
}

/// Calls `body(index, row, vector)` for each register of the tile.
template <typename Body>
void each_register(const Body& body) {
  BLOCKJIT_UNROLL
  for (Size i = 0; i < tile_registers(); ++i) body(i, i / tile_vectors(), i % tile_vectors());
}

/// Adds `count` elements of K to the tile's accumulators. Each K block is summed from zero, so its
/// scales are applied once, and round neither operand.
inline void multiply_tile(const TileOperands& tile, Size count) {
  const auto in_memory = [&](Size row, Size vector) -> F32x4& {
    return tile.accumulators[row * kTaskVectors + vector];
  };
  TileRegisters<F32x4> held;
  if (constants.holds_accumulators)
    each_register([&](Size i, Size row, Size vector) { held.data[i] = in_memory(row, vector); });

  const InitialSums initial;
  const auto add_k_block = [&](Size start, const auto& scales_of_vector) {
    TileRegisters<U32x4> sums;
    each_register([&](Size i, Size /*row*/, Size /*vector*/) { sums.data[i] = initial.next(); });
    const bool is_whole = constants.k % constants.k_block == 0;
    const Size end = start + piece_length(count, start, constants.k_block, is_whole);
    Size at = start;
    do {
      multiply_step(tile, at, sums);
      at += constants.step;
    } while (constants.step != constants.k_block && at < end);

    const char* const a_scales = tile.activations + prepared_scales_offset(start);
    each_register([&](Size i, Size row, Size vector) {
      F32x4& accumulator = constants.holds_accumulators ? held.data[i] : in_memory(row, vector);
      const F32x4 b_scales = constants.b.scale.bits == 0 ? F32x4(1) : scales_of_vector(vector);
      accumulator = add_scaled(accumulator, sums.data[i], row, a_scales, b_scales);
    });
  };

  Size start = 0;
  do {
    if (decodes_scales_late()) {
      // The scales of two K blocks are widened together, so one turn takes both.
      const char* const codes = tile.scale_codes + scale_code_offset(0, start / constants.k_block);
      const bool is_whole = constants.k % (2 * constants.k_block) == 0;
      BLOCKJIT_UNROLL
      for (Size i = 0; i < 2; ++i) {
        if (i != 0 && !is_whole && start >= count) break;
        add_k_block(start, [&](Size vector) {
          return decode_nvfp4_scales(codes + vector * kRegisterBytes, i != 0);
        });
        start += constants.k_block;
      }
    } else {
      add_k_block(start, [&](Size vector) {
        return tile.weight_scales[weight_scales_index(start) + vector];
      });
      start += constants.k_block;
    }
  } while (constants.k_block != constants.chunk && start < count);

  if (constants.holds_accumulators)
    each_register([&](Size i, Size row, Size vector) { in_memory(row, vector) = held.data[i]; });
}

}  // namespace blockjit::arm
