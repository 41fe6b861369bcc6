#pragma once

#include "templates/common/arguments.hpp"

namespace blockjit::common {

struct RelayoutBlock {
  Pass pass;
  RawMatrix in;
  RawMatrix out;
  /// The bytes from one matrix of a stack to the next.
  i64 in_stride = 0;
  i64 out_stride = 0;
};

}  // namespace blockjit::common
