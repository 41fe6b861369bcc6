#pragma once

#include <string>

#include "codegen/plan.hpp"

namespace blockjit::cli {

/// Each function of an x86 binary in Intel syntax, with offsets from the binary's start.
std::string disassemble(const Binary& binary);

/// PTX as it is, or what nvdisasm makes of a cubin. Throws if nvdisasm is needed and missing.
std::string disassemble_cuda(const Binary& binary, Target target);

}  // namespace blockjit::cli
