#pragma once

#include <cstdint>
#include <cstring>
#include <limits>
#include <optional>
#include <string>

#include "codegen/sizes.hpp"
#include "templates/common/arguments.hpp"

namespace blockjit {

using common::Pass;
using common::RawMatrix;

/// One item of a matrix in the CPU's memory, at any alignment.
template <typename Item>
Item item_at(const RawMatrix& matrix, std::int64_t row = 0, std::int64_t col = 0) {
  Item item{};
  std::memcpy(&item, matrix.at(row, col), sizeof item);
  return item;
}

/// Whether its rows are dense, with items of `item_bytes`, and start on multiples of `alignment`.
inline bool has_aligned_rows(const RawMatrix& matrix, int item_bytes, int alignment) {
  const auto address = reinterpret_cast<std::uintptr_t>(matrix.data);
  return matrix.col_stride == item_bytes && address % alignment == 0 &&
         matrix.row_stride % alignment == 0;
}

/// Whether each row follows the one before, as near as a tensor map's stride can reach.
inline bool has_rising_rows(const RawMatrix& matrix, std::int64_t rows, std::int64_t row_bytes) {
  return rows <= 1 || (matrix.row_stride >= row_bytes && matrix.row_stride < std::int64_t{1} << 40);
}

inline constexpr std::int64_t kScratchAlignment = 64;

/// Runs one task on the CPU. It holds its own loops, calls nothing outside its binary and waits for
/// no other task.
using StageFunction = void (*)(const void* block, std::int64_t task);

/// How TMA copies parts of one matrix. A box is swizzled over its whole width.
struct Boxes {
  int item_bytes = 1;
  std::int64_t row_items = 0;
  std::int64_t box_rows = 0;
  std::int64_t box_bytes = 0;  ///< Of one row: 32, 64 or 128. It is 0 if TMA is not used.

  [[nodiscard]] std::int64_t row_bytes() const { return row_items * item_bytes; }
};

struct GemmBoxes {
  Boxes a;
  Boxes b;
  Boxes out;
};

/// How to launch one function of a binary. Its tasks may run in any order, on any threads.
/// A GPU's kernel takes the argument block by value, and then the number of tasks.
struct Stage {
  std::string symbol;
  std::int64_t rows_per_task = 1;
  std::int64_t tasks_across = 1;

  /// On the CPU, with fewer rows than this, waking other threads costs more than they save.
  std::int64_t parallel_from_rows = 1;
  /// On the CPU, whether tasks in the same place across read the same weights. See `banded_task`.
  bool reads_weights = false;

  /// On a GPU, the size of a thread block, and its dynamic shared memory.
  int threads = 0;
  int shared_bytes = 0;
  /// There is a thread block for each task, within these bounds. The card's SM count only divides
  /// the work.
  std::int64_t least_blocks = 1;
  int blocks_per_sm = 32;
  static constexpr int kBlockForEachTask = std::numeric_limits<int>::max();
  /// Consecutive blocks form clusters of this many, which divides the number of tasks.
  int cluster_blocks = 1;
  /// With these, the block is a `GemmBlock`, and the kernel takes their tensor maps last.
  std::optional<GemmBoxes> boxes{};

  [[nodiscard]] std::int64_t tasks(std::int64_t rows) const {
    return ceil_div(rows, rows_per_task) * tasks_across;
  }

  /// The task to run as number `index` of `count`. Tasks are numbered row by row, and this orders
  /// them band by band, with one band of columns for each thread. A thread that takes consecutive
  /// numbers then reads the same weights whatever M is, and they stay on its NUMA node.
  [[nodiscard]] std::int64_t banded_task(std::int64_t index, std::int64_t count,
                                         std::int64_t threads) const {
    const std::int64_t down = count / tasks_across;
    const std::int64_t band = ((index / down + 1) * threads - 1) / tasks_across;
    const std::int64_t first = tasks_across * band / threads;
    const std::int64_t width = tasks_across * (band + 1) / threads - first;
    const std::int64_t in_band = index - first * down;
    return in_band / width * tasks_across + first + in_band % width;
  }
};

}  // namespace blockjit
