#pragma once

#include <string>

#include "codegen/kernel_types.hpp"
#include "codegen/recipe.hpp"
#include "templates/cpu/constants.hpp"

/// Each op's header in codegen/ops/ declares its planner, `recipes`. That gives them in order of M.
namespace blockjit::ir {

/// The bytes of one of the structs in templates/cpu/, which the host and the templates lay out
/// alike.
struct Constants {
  std::string bytes;

  template <typename Struct>
  static Constants of(const Struct& constants) {
    return {{reinterpret_cast<const char*>(&constants), sizeof constants}};
  }
};

/// For a matrix of `k` columns.
inline cpu::Format kernel_format(const Format& format, std::int64_t k) {
  const ScaleGrid grid(format, 1, k);
  return {.element = encoding_of(format.element()),
          .scale = format.scaled() ? encoding_of(format.scale_type()) : common::Encoding(),
          .block_rows = static_cast<cpu::Size>(std::min(format.block_rows(), kMaxRows + 1)),
          .block_cols = static_cast<cpu::Size>(std::min(format.block_cols(), k)),
          .scale_cols = static_cast<cpu::Size>(grid.cols),
          .swizzle_rows = static_cast<cpu::Size>(grid.tile_rows)};
}

}  // namespace blockjit::ir
