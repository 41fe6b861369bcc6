#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "models/checkpoint/file_matrix.hpp"
#include "models/checkpoint/stored_layer.hpp"

namespace blockjit::checkpoint {

/// Reads tiles of one matrix of a layer in the form that kernels take, whatever its `Arrangement`.
/// Both `Checkpoint` and `convert` read through it. Threads may share it.
class MatrixReader {
 public:
  using Opener = std::function<NamedFile(const StoredTensor&)>;

  MatrixReader(const StoredLayer& layer, std::int64_t matrix, const Opener& open);

  /// Each gives a dense view of `out`, and may use `spare` on the way.
  [[nodiscard]] TensorView codes(const Tile& tile, Buffer& out, Buffer& spare) const;
  /// Those of the tile's blocks. A layer that has none gets a scale of 1.
  [[nodiscard]] TensorView scales(const Tile& tile, Buffer& out, Buffer& spare) const;

 private:
  Format format_;
  std::int64_t n_;
  std::int64_t k_;
  Arrangement arrangement_;
  FileMatrix codes_;
  std::optional<FileMatrix> scales_;
};

}  // namespace blockjit::checkpoint
