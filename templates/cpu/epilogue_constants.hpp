#pragma once

#include "templates/cpu/constants.hpp"

namespace blockjit::cpu {

enum class Activation { silu, gelu, gelu_tanh };

struct EpilogueConstants {
  // For the gate.
  Size gated_cols = 0;
  Encoding gated;
  Activation activation = Activation::silu;
  float sigmoid_gain = 1;  ///< `silu` is g * sigmoid(gain * g).
  float limit = 0;         ///< 0 stands for none.
  bool adds_one_to_up = false;
  bool alternates = false;  ///< Whether gate and up take turns, rather than each having a half.

  // For the sum over a token's experts.
  Size hidden = 0;
  Encoding out;
};

}  // namespace blockjit::cpu
