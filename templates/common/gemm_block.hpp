#pragma once

#include "templates/common/arguments.hpp"

namespace blockjit::common {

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
};

}  // namespace blockjit::common
