#pragma once

#include "templates/cpu/constants.hpp"

namespace blockjit::arm {

using cpu::Size;

/// The instruction that multiplies. docs/arm_kernels.md describes their operands.
enum class Multiplier { fmla, bfdot, bfmmla, sdot, smmla };

/// Whether it multiplies two rows by two columns. The others take one row by four columns.
constexpr bool takes_row_pairs(Multiplier multiplier) {
  return multiplier == Multiplier::bfmmla || multiplier == Multiplier::smmla;
}

/// The size of one element of either of its operands: f32, bf16 or int8.
constexpr Size operand_bytes(Multiplier multiplier) {
  if (multiplier == Multiplier::fmla) return 4;
  return multiplier == Multiplier::bfdot || multiplier == Multiplier::bfmmla ? 2 : 1;
}

constexpr Size kLanes = 4;      ///< Of 32 bits, in a register.
constexpr Size kStripRows = 8;  ///< See codegen/packed_layout.hpp.
constexpr Size kTaskCols = cpu::kVectorLength;
constexpr Size kMostTileRows = 8;
constexpr Size kMostTileCols = 16;
/// A multiple of every register tile's rows.
constexpr Size kMostTaskRows = 192;

/// A chunk's decoded weights must fit the L1 cache. Where none are kept, a longer chunk spends less
/// time on finding its scales.
constexpr Size kChunkWithPanels = 128;
constexpr Size kChunkWithoutPanels = 256;
constexpr Size kShortestKBlock = 16;

/// For the Arm GEMM. gemm.cpp says how it is tiled.
struct GemmConstants : cpu::CommonGemmConstants {
  Multiplier multiplier = Multiplier::fmla;
  Size tile_cols = 0;
  Size chunk = 0;
  Size k_block = 0;
  Size step = 0;            ///< It divides the K block, and is at most 32.
  Size weight_block = 0;    ///< The run of K in which the weights keep their scale.
  Size prepared_bytes = 0;  ///< Of one chunk of a register tile's activations, with their scales.

  /// Whether decoded weights go to panels on the stack, for several register tiles to read.
  /// Otherwise they go straight to the multiplier.
  bool keeps_panels = false;
  /// Whether the weights in those panels are already times their scales.
  bool scales_panels = false;
  /// Whether a register tile's accumulators stay in registers for a whole chunk.
  bool holds_accumulators = false;
};

}  // namespace blockjit::arm
