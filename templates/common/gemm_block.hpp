#pragma once

#include "templates/common/arguments.hpp"

namespace blockjit::common {

/// On a GPU, the tiles after the first `whole_tiles` are each cut along K into `parts` tasks.
struct KSplit {
  i64 whole_tiles = 0;
  u32 split_tiles = 0;
  u32 parts = 1;
};

/// The start of packed weights, or null, and the tag that they must have: see gpu_packing.hpp.
struct PackedOnGpu {
  const u64* start = nullptr;
  u64 tag = 0;
};

struct GemmBlock {
  Pass pass;
  RawMatrix a;
  RawMatrix a_scales;
  RawMatrix b;  ///< For packed weights, `data` is the first strip and the strides are unused.
  RawMatrix b_scales;
  RawMatrix out;
  RawMatrix bias;
  RawMatrix alpha;  ///< One value has a column stride of 0. Only on a GPU may it be null.
  i64 is_packed = 0;
  /// Optional, on the CPU: row i of the product takes row `a_rows[i]` of `a` and of its scales.
  const int* a_rows = nullptr;

  // For a GPU.
  KSplit split{};
  PackedOnGpu packed{};
};

}  // namespace blockjit::common
