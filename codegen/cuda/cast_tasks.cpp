#include "codegen/cuda/cast_tasks.hpp"

#include <bit>

namespace blockjit::cuda {
namespace {

constexpr int kWarp = 32;
/// A block of scales that gives each thread of a warp more pieces than this takes all the warps.
constexpr std::int64_t kMostHeldInWarp = 4;
/// The padding that one block of threads should zero, at most.
constexpr std::int64_t kPaddingPerBlock = 4 * kCastThreads;

/// A rectangle of up to `capacity` cells, that cuts rows of `cols` into about equal parts.
struct Rectangle {
  std::int64_t cols;
  std::int64_t rows;

  Rectangle(std::int64_t capacity, std::int64_t all_cols)
      : cols(ceil_div(all_cols, ceil_div(all_cols, capacity))),
        rows(cols == all_cols ? capacity / cols : 1) {}
};

}  // namespace

std::vector<int> pieces_of(const Format& format, std::int64_t k) {
  const int narrow = is_fp4(format.element()) ? 2 : 1;
  const bool fits = k % kWidePiece == 0 && std::min(format.block_cols(), k) % kWidePiece == 0;
  return fits ? std::vector{kWidePiece, narrow} : std::vector{narrow};
}

Stage CastTasks::by_patches(Constants& constants, const char* symbol) const {
  const Rectangle patch(kCastThreads * pieces_in_flight, k / piece);
  constants.integer("kTaskRows", patch.rows);
  constants.integer("kTaskCols", patch.cols * piece);
  return {.symbol = symbol,
          .rows_per_task = patch.rows,
          .tasks_across = ceil_div(k / piece, patch.cols),
          .threads = kCastThreads};
}

Stage CastTasks::by_blocks(Constants& constants, const char* symbol, const Format& format) const {
  const std::int64_t block_rows = std::min(format.block_rows(), kMaxRows);
  const std::int64_t pieces = block_rows * ceil_div(std::min(format.block_cols(), k), piece);
  std::int64_t team = kCastThreads;
  if (pieces <= kWarp * std::min(most_held, kMostHeldInWarp))
    team = std::min<std::int64_t>(std::bit_ceil<std::uint64_t>(pieces), kWarp);
  const std::int64_t held = std::min(ceil_div(pieces, team), most_held);
  const std::int64_t turns =
      team == kCastThreads ? 1 : std::max<std::int64_t>(pieces_in_flight / held, 1);
  const std::int64_t cols = ScaleGrid(format, 1, k).cols;
  const Rectangle grid(kCastThreads / team * turns, cols);
  constants.integer("kTeam", team);
  constants.integer("kHeld", held);
  constants.integer("kGridRows", grid.rows);
  constants.integer("kGridCols", grid.cols);
  return {.symbol = symbol,
          .rows_per_task = grid.rows * block_rows,
          .tasks_across = ceil_div(cols, grid.cols),
          .threads = kCastThreads};
}

std::int64_t blocks_for_padding(const Format& format, std::int64_t k) {
  return 1 + ScaleGrid(format, 1, k).size() / kPaddingPerBlock;
}

}  // namespace blockjit::cuda
