// The swizzled scale layouts, which docs/formats.md defines.
#pragma once

#include "templates/common/basics.hpp"

namespace blockjit::common {

/// The grid of scales is cut into tiles of this many columns, and of 128 or 8 rows.
inline constexpr int kSwizzleCols = 4;

/// Where scale (r, c) lies, counted in scales. `padded_cols` is the grid's width in whole tiles.
///
/// Tiles follow one another in row-major order. In a tile of 128 rows, rows r, r + 32, r + 64 and
/// r + 96 are neighbours. A tile of 8 keeps its rows in order.
template <typename Index>
BLOCKJIT_SHARED constexpr u64 swizzled_index(Index r, Index c, Index tile_rows, Index padded_cols) {
  const Index r_in_tile = r % tile_rows;
  const Index slot = r_in_tile % 32 * ceil_div<Index>(tile_rows, 32) + r_in_tile / 32;
  const Index first_col = c / kSwizzleCols * kSwizzleCols;
  return static_cast<u64>(r - r_in_tile) * padded_cols + first_col * tile_rows +
         slot * kSwizzleCols + c % kSwizzleCols;
}

}  // namespace blockjit::common
