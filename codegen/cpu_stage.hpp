#pragma once

#include <cstdint>
#include <string>

#include "codegen/sizes.hpp"

namespace blockjit {

/// A tensor as generated code sees it. Strides are in bytes. A vector has only a column stride.
struct RawMatrix {
  const void* data = nullptr;
  std::int64_t row_stride = 0;
  std::int64_t col_stride = 0;
};

/// The argument block of every stage of a CPU GEMM.
struct GemmBlock {
  RawMatrix a;
  RawMatrix a_scales;
  RawMatrix b;  ///< For packed weights, `data` is the first strip and the strides are unused.
  RawMatrix b_scales;
  RawMatrix out;
  RawMatrix bias;
  RawMatrix alpha;  ///< Always present. One value has a column stride of 0.
  void* scratch = nullptr;
  /// The rows of this pass. `a`, `a_scales` and `out` still point at row 0.
  std::int64_t row_begin = 0;
  std::int64_t rows = 0;
};

inline constexpr std::int64_t kScratchAlignment = 64;

/// Runs one task. It holds its own loops, calls nothing and waits for no other task.
using StageFunction = void (*)(const void* block, std::int64_t task);

/// How to launch one function of a binary. Its tasks may run in any order, on any threads.
struct CpuStage {
  std::string symbol;
  std::int64_t rows_per_task = 1;
  std::int64_t tasks_across = 1;
  /// With fewer rows than this, waking other threads costs more than they save.
  std::int64_t parallel_from_rows = 1;

  [[nodiscard]] std::int64_t tasks(std::int64_t rows) const {
    return ceil_div(rows, rows_per_task) * tasks_across;
  }
};

}  // namespace blockjit
