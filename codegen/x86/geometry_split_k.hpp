#pragma once

#include "codegen/x86/geometry_rows.hpp"
#include "codegen/x86/geometry_tile_map.hpp"

namespace blockjit::x86 {

/// The scratch of a route that splits K. It follows the prepared rows, of which there is one block.
///
/// Each block of the output has a cache line that counts its finished segments, and then a *record*
/// for each segment: the columns' NaN summaries, and f32 sums [block_rows][block_cols].
struct SplitKLayout {
  SplitKLayout(const GemmSpec& spec, const Tiling& tiling, const TileMapShape& map,
               const PreparedLayout& prepared)
      : start(round_up(std::int64_t{tiling.block_rows} * prepared.chunks * prepared.row_bytes,
                       kLineBytes)),
        blocks(ceil_div(spec.n, map.block_cols)),
        record_bytes(static_cast<int>(round_up(
            std::int64_t{1 + tiling.block_rows} * map.block_cols * kFloatBytes, kLineBytes))),
        block_bytes(kLineBytes + map.segments * record_bytes) {}

  [[nodiscard]] std::int64_t end() const { return start + blocks * block_bytes; }

  std::int64_t start;
  std::int64_t blocks;
  int record_bytes;
  int block_bytes;
};

}  // namespace blockjit::x86
