#pragma once

#include <string>
#include <vector>

#include <blockjit/convert.hpp>

#include "runtime/checkpoint/layers.hpp"

/// What a model's names say about how to quantize it.
namespace blockjit::conversion {

/// Why this layer is not quantized, or an empty string.
std::string reason_to_leave(const std::string& name, const checkpoint::StoredLayer& layer,
                            const checkpoint::Contents& source, const ConvertOptions& options);

/// A glob matches a layer by its name, its weight's name, or a module that holds it.
bool matches(const std::string& glob, const std::string& name,
             const checkpoint::StoredLayer& layer);

/// Whether a tensor is all of a module's experts.
bool is_expert_stack(const checkpoint::StoredTensor& tensor);

/// The same for layers that engines fuse, such as gate and up, which must share a global scale.
std::string fusion_group(const std::string& name);

}  // namespace blockjit::conversion
