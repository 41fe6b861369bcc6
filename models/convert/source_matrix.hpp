#pragma once

#include <functional>

#include "models/convert/layer_jobs.hpp"

namespace blockjit::conversion {

/// One matrix that is being quantized. The file may hold it transposed, or in FP8.
class SourceMatrix {
 public:
  SourceMatrix(Workshop& shop, const checkpoint::StoredLayer& layer, std::int64_t matrix);

  /// That of the values which a `Reader` gives.
  [[nodiscard]] DType type() const { return format_.scaled() ? f32 : format_.element(); }

  /// Gives a tile's values as a dense view of `Scratch::plain`. It may run on any thread.
  using Reader = std::function<TensorView(Scratch&)>;

  /// Calls `body` for each tile. None cuts a block of `to`.
  void each_tile(const Format& to,
                 const std::function<void(const Tile&, const Reader&)>& body) const;

 private:
  [[nodiscard]] Reader reader_of(const Tile& tile) const;

  Workshop& shop_;
  const checkpoint::StoredLayer& layer_;
  std::int64_t matrix_;
  Format format_;
};

}  // namespace blockjit::conversion
