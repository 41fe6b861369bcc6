#pragma once

#include "codegen/plan.hpp"

namespace blockjit::x86 {

/// The fast GEMMs, through xbyak.
const Backend& backend();

}  // namespace blockjit::x86
