#pragma once

namespace blockjit::common {

enum class Activation { silu, gelu, gelu_tanh };

/// A spec's `gate` and `limit`, as the steps that a kernel takes.
struct GateRule {
  Activation activation = Activation::silu;
  float sigmoid_gain = 1;  ///< `silu` is g * sigmoid(gain * g).
  float limit = 0;         ///< 0 stands for none.
  bool adds_one_to_up = false;
  bool alternates = false;  ///< Whether gate and up take turns, rather than each having a half.
};

}  // namespace blockjit::common
