#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "models/checkpoint/layers.hpp"

/// The experts of a model that is being quantized. A file has either a layer for each, such as
/// "mlp.experts.7.up_proj", or stacks that hold them all, such as "mlp.experts.gate_up_proj".
namespace blockjit::conversion {

/// The source's stacks that are not quantized, under any name and in either order.
checkpoint::StoredLayers plain_stacks(const checkpoint::Contents& source);

/// The names of those stacks, and of the quantized ones, for which no shape shows the order.
std::set<std::string> stacks_of_unknown_order(const checkpoint::Contents& source,
                                              const checkpoint::StoredLayers& plain);

/// Whether a stack is written as a numbered layer for each expert.
bool is_unstacked(const std::string& name, const Checkpoint::Layer& layer,
                  const checkpoint::Config& config);

/// The names of the numbered layers that a stack is written as, in the order of its rows. There are
/// none if it is written whole.
std::vector<std::string> unstacked_names(const std::string& name,
                                         const checkpoint::StoredLayer& stack,
                                         const checkpoint::Config& config);

/// The start of a name up to its part "experts", or an empty string if it has no such part.
std::string_view experts_module_of(std::string_view name);

/// Whether a layer's name is that of one expert among many.
bool is_numbered_expert(std::string_view name);

}  // namespace blockjit::conversion
