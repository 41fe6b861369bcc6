// A format as a type. This follows the enum `Type`, which the runtime writes from the table of
// dtypes. That has a name for each DType, and `none`, and `encoding_of` gives its Encoding.
#pragma once

#include "templates/common/encoding.hpp"

namespace blockjit::common {

BLOCKJIT_SHARED constexpr int bits_of(Type type) { return encoding_of(type).bits; }

template <Type kElementType, Type kScaleType, i64 kRows, int kCols, int kTileRows, bool kIsGrouped>
struct Format {
  static constexpr Type kElement = kElementType;
  static constexpr Type kScale = kScaleType;  // `none` if there are no scales.
  static constexpr i64 kBlockRows = kRows;    // At most 2^31.
  // At most K in our own kernels, and at most 2^24 in a user's template.
  static constexpr int kBlockCols = kCols;
  // The height of a tile of swizzled scales, or 0 for a layout that has strides.
  static constexpr int kSwizzleRows = kTileRows;
  // Whether a tile may start on any row, as those of a group's activations do. Otherwise it starts
  // on a multiple of its height.
  static constexpr bool kStartsAnywhere = kIsGrouped;
  static constexpr bool kIsNvfp4 = kScaleType == e4m3;
};

}  // namespace blockjit::common
