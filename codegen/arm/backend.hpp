#pragma once

#include "codegen/plan.hpp"

namespace blockjit::arm {

/// The fast GEMMs of the AArch64 targets, from templates/arm/ through LLVM.
const Backend& backend();

}  // namespace blockjit::arm
