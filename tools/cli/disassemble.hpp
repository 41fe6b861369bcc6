#pragma once

#include <string>

#include "codegen/plan.hpp"

namespace blockjit::cli {

/// Each function of a CPU's binary, with offsets from the binary's start. x86 is in Intel syntax.
/// For a GPU it is the PTX itself, or what `nvdisasm` makes of a cubin.
std::string disassemble(const Binary& binary, Target target);

}  // namespace blockjit::cli
