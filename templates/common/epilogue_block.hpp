#pragma once

#include "templates/common/arguments.hpp"

namespace blockjit::common {

/// A token with one of its experts. Slots are sorted by expert, and those of one token form a list.
struct Slot {
  static constexpr int kNoPrevious = -1;
  static constexpr int kNoNext = 0x7FFFFFFF;

  float weight = 0;  ///< The router's.
  int previous = kNoPrevious;
  int next = kNoNext;
};

/// Rows of f32 in scratch are followed by at least this many floats that may be read and written,
/// so loops over them need no remainder.
inline constexpr i64 kSpareFloats = 64;

/// A task takes one row of `sums`, which holds the rows of one pass from row 0 on.
struct EpilogueBlock {
  /// For `gate`, `row_begin` is the row of `out` to write. For `combine`, it is the first slot.
  Pass pass;
  RawMatrix sums;
  RawMatrix out;

  // For `combine`.
  const Slot* slots = nullptr;
  const int* tokens = nullptr;  ///< Of each slot.
  RawMatrix totals;             ///< Each token's sum so far, as f32.
};

}  // namespace blockjit::common
