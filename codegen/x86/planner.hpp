#pragma once

#include "codegen/plan.hpp"

namespace blockjit::x86 {

/// The fast GEMMs, through xbyak.
const Backend& backend();

/// The back end's `serves`. A build with no xbyak has it too.
bool serves(const Spec& any, Target target);

}  // namespace blockjit::x86
