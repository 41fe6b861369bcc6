#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include <blockjit/linear.hpp>

#include "models/checkpoint/named_file.hpp"

namespace blockjit::checkpoint {

/// Memory that grows to the largest size asked of it, and keeps no contents.
class Buffer {
 public:
  std::span<std::byte> take(std::int64_t bytes) {
    if (std::ssize(memory_) < bytes) memory_ = std::vector<std::byte>(bytes);
    return std::span(memory_).first(bytes);
  }

 private:
  std::vector<std::byte> memory_;
};

/// A part of a matrix. On each axis it starts where a block starts, or lies inside one block, so
/// a kernel can take it for a whole matrix.
struct Tile {
  Slice rows;
  Slice cols;

  [[nodiscard]] std::int64_t height() const { return rows.end - rows.begin; }
  [[nodiscard]] std::int64_t width() const { return cols.end - cols.begin; }
  [[nodiscard]] Tile transposed() const { return {cols, rows}; }
  /// Its part of the grid of scales.
  [[nodiscard]] Tile scales(const Format& format) const;
};

/// The transpose of a dense view, in `out`. FP4's pairs move whole, and so become bytes.
TensorView transpose(const TensorView& dense, Buffer& out);

/// A dense matrix in a file.
struct FileMatrix {
  NamedFile file;
  std::int64_t offset;
  DType type;
  std::int64_t cols;

  [[nodiscard]] std::int64_t bytes(const Tile& tile) const;
  /// A dense view of `buffer`, for the tile.
  [[nodiscard]] TensorView room(const Tile& tile, Buffer& buffer) const;
  [[nodiscard]] TensorView read(const Tile& tile, Buffer& buffer) const;
  /// From the view that `room` gave.
  void write(const Tile& tile, const TensorView& dense) const;
};

}  // namespace blockjit::checkpoint
