#pragma once

#include "codegen/plan.hpp"

namespace blockjit::x86 {

/// FP8 and FP4 GEMMs through xbyak.
const Backend& backend();

}  // namespace blockjit::x86
