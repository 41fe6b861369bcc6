#pragma once

#include <string>
#include <string_view>

#include <blockjit/convert.hpp>

#include "models/checkpoint/layers.hpp"

/// What a model's names and config say about how to quantize it.
namespace blockjit::conversion {

inline constexpr std::string_view kEmbedding = "embedding";

/// Why this layer is not quantized, such as `kEmbedding`, or an empty string.
std::string reason_to_leave(const std::string& name, const checkpoint::StoredLayer& layer,
                            const checkpoint::Contents& source, const ConvertOptions& options);

/// A glob matches a layer by its name, its weight's name, or a module that holds it.
bool matches(const std::string& glob, const std::string& name,
             const checkpoint::StoredLayer& layer);

/// The same for all layers that an engine may fuse into one, which then has one global scale.
/// Only layers of one module that take the same input width can be fused, whatever their names.
std::string fusion_group(const std::string& name, const checkpoint::StoredLayer& layer);

}  // namespace blockjit::conversion
