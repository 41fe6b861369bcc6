#pragma once

#include "templates/common/scale_rule.hpp"
#include "templates/cpu/constants.hpp"

namespace blockjit::cpu {

/// The sizes of the buffers on a task's stack: the longest segment, and the most blocks in a tile.
constexpr Size kLongestSegment = 4096;
constexpr Size kMostBlocksInTile = 256;

/// For quantize and dequantize. cast_tiles.hpp says what tasks and tiles are.
struct CastConstants {
  Size k = 0;
  Format format;
  Encoding plain;
  Size tile_rows = 0;
  Size tile_cols = 0;
  Size task_rows = 0;
  Size task_cols = 0;
  bool has_global_scale = false;
  /// An output of this many rows would not stay in the cache, so it is written around it. With 0,
  /// none is. Its elements must be whole bytes.
  Size stream_from_rows = 0;

  // For quantize.
  common::ScaleRule rule{};
  bool is_one_block = false;  ///< The whole tensor has one scale.

  // For dequantize.
  bool is_exact_in_bf16 = false;  ///< The output is bf16, and no product needs rounding.
};

}  // namespace blockjit::cpu
