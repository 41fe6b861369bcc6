#pragma once

#include <optional>
#include <vector>

#include <blockjit/spec.hpp>

#include "models/specs/layers.hpp"

namespace blockjit::model {

/// Sets `Layer::experts` for those that are numbered, such as "mlp.experts.7.up_proj".
void count_numbered_experts(std::vector<Layer>& layers);

/// The fields that the config gives: `top_k`, `gate` and `limit`. Nothing if the model's activation
/// is none of our gates. `gate_up` is its experts' first layer.
std::optional<ExpertsSpec> routing_and_gate(const checkpoint::Config& config, const Layer& gate_up);

}  // namespace blockjit::model
