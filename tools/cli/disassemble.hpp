#pragma once

#include <string>

#include "codegen/plan.hpp"

namespace blockjit::cli {

/// Each function of an x86 binary in Intel syntax, with offsets from the binary's start.
std::string disassemble(const Binary& binary);

}  // namespace blockjit::cli
