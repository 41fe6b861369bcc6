#pragma once

#include <set>
#include <string>

#include "codegen/plan.hpp"

namespace blockjit::ir {

/// "LLVM 19.1.7"
std::string compiler_name();

/// The architecture that this library was built for, such as "x86_64". Every CPU target is of it.
std::string architecture();

/// From a module's text to an object that defines `stages`, and needs no other symbol.
Binary compile(const std::string& source, const std::set<std::string>& stages, Target target);

}  // namespace blockjit::ir
