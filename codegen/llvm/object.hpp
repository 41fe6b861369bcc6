#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "codegen/plan.hpp"

namespace blockjit::ir {

struct ObjectContents {
  /// In the order of their offsets. A linker keeps the distances between them.
  std::vector<Binary::Symbol> functions;
  std::vector<std::string> undefined;
  /// Whether it has constructors, destructors or thread-local data.
  bool needs_start_up = false;
};

/// Reads an ELF object. It lists only the functions in the section that holds `stage`.
ObjectContents contents_of(const std::string& code, std::string_view stage);

}  // namespace blockjit::ir
