// What a planner tells the CPU's templates. Clang compiles each op to bitcode when the library is
// built, with these values unknown. At run time LLVM binds them, folds every branch on them, and
// compiles what is left for the target. So testing a constant costs a kernel nothing.
//
// Pass a constant, or a part of one, by reference. LLVM then sees at once what is read from it.
#pragma once

#include "templates/common/encoding.hpp"

namespace blockjit::cpu {

using common::Encoding;
using Size = common::u64;

/// The templates work on vectors of this many consecutive elements, whatever their type. LLVM
/// splits a vector into the target's registers.
constexpr Size kVectorLength = 32;

/// A `blockjit::Format`, for a matrix of a known width.
struct Format {
  Encoding element;
  Encoding scale;         ///< Its `bits` are 0 if there are no scales.
  Size block_rows = 0;    ///< At most 2^31.
  Size block_cols = 0;    ///< At most the matrix's width.
  Size scale_cols = 0;    ///< The width of the grid of scales.
  Size swizzle_rows = 0;  ///< The height of a swizzled tile, or 0 for a layout that has strides.
};

/// What the general GEMM and the Arm GEMM both start from.
struct CommonGemmConstants {
  Size n = 0;
  Size k = 0;
  Format a;
  Format b;
  Encoding out;
  Encoding alpha;
  Encoding bias;  ///< Its `bits` are 0 if there is none.

  // See codegen/packed_layout.hpp.
  Size strip_rows = 0;
  Size strip_bytes = 0;
  Size strip_header_bytes = 0;

  Size tile_rows = 0;  ///< The rows of a register tile.
  Size task_rows = 0;  ///< The most rows of output that a task has.
};

struct TargetConstants {
  bool has_f16_conversions = false;
};

}  // namespace blockjit::cpu
