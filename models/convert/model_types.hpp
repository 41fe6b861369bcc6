#pragma once

#include <string_view>

/// What transformers does with the layers of some architectures, which their files do not show.
/// Each function takes a config's `model_type`.
namespace blockjit::conversion {

/// The output head's module. A head that is tied to the embedding has no tensor to name it.
std::string_view head_of(std::string_view model_type);

/// Whether it splits, joins or reorders the rows of some layers as it loads them. Experts, which it
/// joins in every model, do not count.
bool has_rearranged_layers(std::string_view model_type);

/// Whether it does so to a layer's codes without first applying their scales. `layer` is the last
/// part of the layer's name.
bool is_rearranged_unscaled(std::string_view model_type, std::string_view layer);

}  // namespace blockjit::conversion
