#pragma once

#include "templates/common/arguments.hpp"

namespace blockjit::common {

/// A tensor in the argument block of a user's template. See templates/tensors.hpp.
template <typename Item>
struct TensorArgument {
  // NOLINTBEGIN(modernize-avoid-c-arrays): the templates have no standard library.
  Item* data;      ///< Null for an optional tensor that the call left out.
  i64 shape[3];    ///< In elements.
  i64 strides[3];  ///< In items. An extent of 1 may have any stride.
  // NOLINTEND(modernize-avoid-c-arrays)
  RawMatrix scales;
};

}  // namespace blockjit::common
