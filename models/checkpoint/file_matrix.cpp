#include "models/checkpoint/file_matrix.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include "codegen/sizes.hpp"

namespace blockjit::checkpoint {
namespace {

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

/// `to` becomes [rows,cols], from [cols,rows]. It goes by squares that stay in the cache.
template <int kBytes>
void transpose_items(const std::byte* from, std::byte* to, std::int64_t rows, std::int64_t cols) {
  constexpr std::int64_t kSide = 16;
  for (std::int64_t top = 0; top < rows; top += kSide) {
    for (std::int64_t left = 0; left < cols; left += kSide) {
      for (std::int64_t row = top; row < std::min(top + kSide, rows); ++row) {
        for (std::int64_t col = left; col < std::min(left + kSide, cols); ++col)
          std::memcpy(to + (row * cols + col) * kBytes, from + (col * rows + row) * kBytes, kBytes);
      }
    }
  }
}

}  // namespace

TensorView transpose(const TensorView& dense, Buffer& out) {
  const DType type = is_fp4(dense.dtype()) ? e4m3 : dense.dtype();
  const int size = byte_size(type);
  const std::int64_t rows = bytes_of(dense.dtype(), dense.shape()[1]) / size;
  const std::int64_t cols = dense.shape()[0];
  std::byte* const to = out.take(rows * cols * size).data();
  constexpr std::array kBySize{transpose_items<1>, transpose_items<2>, transpose_items<4>};
  kBySize.at(size / 2)(static_cast<const std::byte*>(dense.data()), to, rows, cols);
  return {to, type, {rows, cols}};
}

Tile Tile::scales(const Format& format) const {
  const auto blocks = [](const Slice& slice, std::int64_t block) {
    return Slice{slice.begin / block, ceil_div(slice.end, block)};
  };
  return {blocks(rows, format.block_rows()), blocks(cols, format.block_cols())};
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

}  // namespace blockjit::checkpoint
