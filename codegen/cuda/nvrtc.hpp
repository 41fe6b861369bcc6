#pragma once

#include <string>

#include "codegen/plan.hpp"

namespace blockjit::cuda {

// Both open NVRTC at first use, and throw `unsupported`, with the remedy, if there is none.

/// "NVRTC 13.0"
std::string compiler_name(const Toolchain& toolchain);

/// A cubin, or PTX for `compute_80`, without its symbols. A compile error carries NVRTC's log.
Binary compile(const std::string& source, Target target, const Toolchain& toolchain);

}  // namespace blockjit::cuda
