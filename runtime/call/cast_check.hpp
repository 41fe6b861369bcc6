// What the calls of quantize and dequantize share.
#pragma once

#include <blockjit/tensor_view.hpp>

#include "codegen/fail.hpp"
#include "codegen/stage.hpp"
#include "templates/common/cast_block.hpp"

namespace blockjit {

inline void need_no_global_scale(std::string_view name, const TensorView& view,
                                 const Format& format) {
  if (view)
    fail(ErrorCode::invalid_argument, "{} is given, but {} has no global scale", name,
         to_string(format));
}

/// Whether every 8 elements of each side can be moved as a whole.
inline bool is_aligned(const common::CastBlock& block, DType plain, DType codes) {
  return has_aligned_rows(block.plain, byte_size(plain), 16) &&
         has_aligned_rows(block.codes, 1, static_cast<int>(bytes_of(codes, 8)));
}

}  // namespace blockjit
