#pragma once

#include <cstdint>
#include <memory>

#include "codegen/plan.hpp"

namespace blockjit {

/// A binary's code in this process. It is executable, and freed with its last copy.
struct LoadedCode {
  std::shared_ptr<const void> owner;
  /// A symbol's offset, added to this, is its address.
  std::uintptr_t base = 0;
};

/// Links an object with ORC. That runs no optimizer and no code generator, and gives the object
/// only the symbols of codegen/outside_symbols.hpp. Throws if the object cannot be linked.
LoadedCode link_object(const Binary& binary, const Binary::Symbol& exported);

}  // namespace blockjit
