// How the kernels that work on pieces (pieces.cuh) cut a matrix of `k` columns into tasks.
#pragma once

#include "codegen/cuda/recipe.hpp"

namespace blockjit::cuda {

inline constexpr int kCastThreads = 256;
/// The elements of a piece whose views are aligned.
inline constexpr int kWidePiece = 8;

/// The sizes of piece that the format allows, the widest first.
std::vector<int> pieces_of(const Format& format, std::int64_t k);

struct CastTasks {
  std::int64_t k = 0;
  int piece = 1;
  /// A thread starts to load this many pieces before it uses any, to cover the memory's latency.
  std::int64_t pieces_in_flight = 4;
  /// The pieces of a block that a thread keeps in registers. A block that has more is read twice.
  std::int64_t most_held = 8;

  /// Adds the constants of `Patch` in pieces.cuh, and returns a stage that walks such patches.
  Stage by_patches(Constants& constants, const char* symbol) const;
  /// The same for quantize_blocks.cuh.
  Stage by_blocks(Constants& constants, const char* symbol, const Format& format) const;
};

/// The blocks of threads that a quantizer needs, however few its tasks, to zero the scales'
/// padding.
std::int64_t blocks_for_padding(const Format& format, std::int64_t k);

}  // namespace blockjit::cuda
