#include "runtime/convert/tiles.hpp"

#include <algorithm>

#include "codegen/sizes.hpp"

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

/// Calls `move(offset in the file, offset in a dense tile, bytes)` for each contiguous run.
template <typename Move>
void each_run(const FileMatrix& matrix, const Tile& tile, const Move& move) {
  const std::int64_t rows_per_run = tile.width() == matrix.cols ? tile.height() : 1;
  const std::int64_t bytes = bytes_of(matrix.type, rows_per_run * tile.width());
  for (std::int64_t row = 0; row < tile.height(); row += rows_per_run) {
    const std::int64_t first = (tile.rows.begin + row) * matrix.cols + tile.cols.begin;
    move(matrix.offset + bytes_of(matrix.type, first), row * bytes, bytes);
  }
}

}  // namespace

Tile Tile::scales(const Format& format) const {
  const auto blocks = [](const Slice& slice, std::int64_t block) {
    return Slice{slice.begin / block, ceil_div(slice.end, block)};
  };
  return {blocks(rows, format.block_rows()), blocks(cols, format.block_cols())};
}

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

std::int64_t FileMatrix::bytes(const Tile& tile) const {
  return bytes_of(type, tile.height() * tile.width());
}

TensorView FileMatrix::room(const Tile& tile, Buffer& buffer) const {
  return {buffer.take(bytes(tile)).data(), type, {tile.height(), tile.width()}};
}

TensorView FileMatrix::read(const Tile& tile, Buffer& buffer) const {
  const std::span<std::byte> dense = buffer.take(bytes(tile));
  each_run(*this, tile, [&](std::int64_t in_file, std::int64_t in_tile, std::int64_t count) {
    file.read(in_file, dense.subspan(in_tile, count));
  });
  return room(tile, buffer);
}

void FileMatrix::write(const Tile& tile, const TensorView& dense) const {
  each_run(*this, tile, [&](std::int64_t in_file, std::int64_t in_tile, std::int64_t count) {
    file.write(in_file, {static_cast<const std::byte*>(dense.data()) + in_tile,
                         static_cast<std::size_t>(count)});
  });
}

}  // namespace blockjit::conversion
