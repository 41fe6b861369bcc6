#pragma once

#include "codegen/plan.hpp"

namespace blockjit::x86 {

/// FP8 GEMMs through xbyak.
const Backend& backend();

}  // namespace blockjit::x86
