#pragma once

#include "templates/cpu/constants.hpp"

namespace blockjit::cpu {

/// The dot products in a register tile, and the columns of output in a task.
constexpr Size kTileSums = 8;
constexpr Size kTaskCols = 16;
constexpr Size kMostTaskRows = 32;

/// A chunk's decoded weights must fit the L1 cache. With a K block of 1, each has a scale beside
/// it. For one row of activations, no weight is kept.
constexpr Size kChunk = 256;
constexpr Size kChunkWithOddBlocks = 128;
constexpr Size kChunkForOneRow = 512;
/// Of one row of the weights, which bounds the room for unpacking them.
constexpr Size kMostChunkBytes = 512;
/// The shortest K block other than 1. vectors.hpp reorders elements only within runs of this
/// length.
constexpr Size kShortestKBlock = 16;

/// For the general GEMM. gemm.cpp says how it is tiled.
struct GemmConstants : CommonGemmConstants {
  Size lanes = 0;  ///< Of f32 in a register: 4 or 8.
  Size chunk = 0;
  Size k_block = 0;
  Size panel_floats = 0;  ///< The size of one panel of activations.
  /// With few rows, decoding is most of the work. Then weights are left short of their `f16_gain`,
  /// which is applied once to a K block's sum.
  bool decodes_quickly = false;
  /// With one row no decoded weight is used twice, so codes go straight to products in registers.
  bool is_one_row = false;
};

}  // namespace blockjit::cpu
