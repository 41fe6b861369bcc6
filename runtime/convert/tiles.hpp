#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include <blockjit/linear.hpp>

#include "runtime/checkpoint/named_file.hpp"
#include "runtime/convert/jobs.hpp"

namespace blockjit::conversion {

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

/// Which tiles read and write best.
enum class Cut {
  rows,          ///< Whole rows where they fit.
  whole_blocks,  ///< The same, with no block cut.
  columns,       ///< Whole columns where they fit, for an output that is transposed.
};

void each_tile(std::int64_t n, std::int64_t k, const Format& format, Cut cut,
               const std::function<void(const Tile&)>& body);

/// A dense matrix in a file.
struct FileMatrix {
  checkpoint::NamedFile file;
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

}  // namespace blockjit::conversion
