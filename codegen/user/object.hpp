#pragma once

#include <string>
#include <vector>

#include "codegen/plan.hpp"

namespace blockjit::user {

/// The functions of a CPU template's ELF object that share a section with its task. Throws
/// `compile_failed` if the object needs anything that the runtime does not give it.
std::vector<Binary::Symbol> checked_functions_of(const std::string& code);

}  // namespace blockjit::user
