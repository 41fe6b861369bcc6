#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "models/checkpoint/layers.hpp"

/// The experts of a model that is being quantized. A file has either a layer for each, such as
/// "mlp.experts.7.up_proj", or stacks that hold them all, such as "mlp.experts.gate_up_proj".
namespace blockjit::conversion {

/// The source's stacks that are not quantized, under any name and in either order.
checkpoint::StoredLayers plain_stacks(const checkpoint::Contents& source);

/// Why a stack is not quantized to `to`, or an empty string.
std::string reason_to_leave_stack(const std::string& name, const checkpoint::StoredLayer& stack,
                                  const checkpoint::Config& config, const Format& to);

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
