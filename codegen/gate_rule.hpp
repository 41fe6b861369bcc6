#pragma once

#include <blockjit/spec.hpp>

#include "templates/common/gate_rule.hpp"

namespace blockjit {

/// For a spec that has a gate.
constexpr common::GateRule gate_rule_of(const GemmSpec& spec) {
  constexpr float kGptOssLimit = 7;
  constexpr float kGptOssGain = 1.702F;
  common::GateRule rule;
  if (spec.gate == Gate::gelu) rule.activation = common::Activation::gelu;
  if (spec.gate == Gate::gelu_tanh) rule.activation = common::Activation::gelu_tanh;
  if (spec.gate == Gate::gpt_oss) {
    rule.sigmoid_gain = kGptOssGain;
    rule.adds_one_to_up = true;
    rule.alternates = true;
    rule.limit = kGptOssLimit;
  }
  rule.limit = spec.limit.value_or(rule.limit);
  return rule;
}

}  // namespace blockjit
