#pragma once

#include <cstdint>
#include <functional>

#include "models/checkpoint/file_matrix.hpp"

namespace blockjit::conversion {

using checkpoint::FileMatrix;
using checkpoint::Tile;

/// Every `Cut` can give tiles as wide as this.
inline constexpr std::int64_t kWidestBlock = 128;

/// Which tiles read and write best.
enum class Cut {
  rows,          ///< Whole rows where they fit.
  whole_blocks,  ///< The same, with no block cut.
  columns,       ///< Whole columns where they fit, for a matrix that is transposed in its file.
};

void each_tile(std::int64_t n, std::int64_t k, const Format& format, Cut cut,
               const std::function<void(const Tile&)>& body);

}  // namespace blockjit::conversion
