#pragma once

#include "templates/common/gate_rule.hpp"
#include "templates/cpu/constants.hpp"

namespace blockjit::cpu {

struct EpilogueConstants {
  // For the gate.
  Size gated_cols = 0;
  Encoding gated;
  common::GateRule gate;

  // For the sum over a token's experts.
  Size hidden = 0;
  Encoding out;
};

}  // namespace blockjit::cpu
