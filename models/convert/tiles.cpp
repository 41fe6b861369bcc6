#include "models/convert/tiles.hpp"

#include <algorithm>

namespace blockjit::conversion {
namespace {

/// A tile stays in a core's cache from being read to being written.
constexpr std::int64_t kTileElements = 1 << 19;
constexpr std::int64_t kLongestRow = 1 << 15;
/// A tile of columns takes a read for each row, so it is larger.
constexpr std::int64_t kColumnTileElements = 1 << 22;

/// The longest slice from `begin` that a tile may have, and that is at most `most` long.
Slice slice_from(std::int64_t begin, std::int64_t extent, std::int64_t block, std::int64_t most) {
  const std::int64_t left = extent - begin;
  if (block <= most) return {begin, begin + (left <= most ? left : most / block * block)};
  return {begin, begin + std::min({left, most, block - begin % block})};
}

}  // namespace

void each_tile(std::int64_t n, std::int64_t k, const Format& format, Cut cut,
               const std::function<void(const Tile&)>& body) {
  std::int64_t most_cols = kLongestRow;
  std::int64_t most_rows = kTileElements / std::min(k, most_cols);
  if (cut == Cut::whole_blocks) most_rows = std::max(most_rows, format.block_rows());
  if (cut == Cut::columns) {
    most_rows = kLongestRow;
    most_cols = std::min(kColumnTileElements / std::min(n, most_rows), kLongestRow);
  }
  for (Tile tile; tile.rows.end < n;) {
    tile.rows = slice_from(tile.rows.end, n, format.block_rows(), most_rows);
    for (tile.cols = {}; tile.cols.end < k;) {
      tile.cols = slice_from(tile.cols.end, k, format.block_cols(), most_cols);
      body(tile);
    }
  }
}

}  // namespace blockjit::conversion
