#pragma once

#include <string>
#include <vector>

#include "codegen/plan.hpp"
#include "codegen/user/program.hpp"

/// Clang runs as a program of its own, and makes an object that ORC links. So it may be of any
/// version, and the library does not carry it. Both throw `unsupported`, with the remedy, if there
/// is none.
namespace blockjit::user {

/// "Clang 19.1.7"
std::string clang_name(const Toolchain& toolchain);

/// Throws `compile_failed`, with Clang's messages or with what the object may not have.
Binary compile_with_clang(const Program& program, const std::vector<std::string>& options,
                          Target target, const Toolchain& toolchain);

}  // namespace blockjit::user
