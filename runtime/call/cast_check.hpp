// What the calls that quantize or dequantize share.
#pragma once

#include <blockjit/tensor_view.hpp>

#include "codegen/fail.hpp"
#include "codegen/stage.hpp"
#include "templates/common/cast_block.hpp"
#include "templates/common/scale_rule.hpp"

namespace blockjit {

inline void need_no_global_scale(std::string_view name, const TensorView& view,
                                 const Format& format) {
  if (view)
    fail(ErrorCode::invalid_argument, "{} is given, but {} has no global scale", name,
         to_string(format));
}

/// For a global or static scale in the CPU's memory.
inline void need_usable_scale(std::string_view name, const RawMatrix& scale) {
  const auto value = item_at<float>(scale);
  if (common::is_usable_scale(value)) return;
  fail(ErrorCode::invalid_argument, "{} is {}, but must be from 2^-118 to 2^118", name, value);
}

/// Whether every 8 elements of each side can be moved as a whole.
inline bool is_aligned(const common::CastBlock& block, DType plain, DType codes) {
  return has_aligned_rows(block.plain, byte_size(plain), 16) &&
         has_aligned_rows(block.codes, 1, static_cast<int>(bytes_of(codes, 8)));
}

}  // namespace blockjit
