#pragma once

#include <string_view>

#include "models/checkpoint/shards.hpp"

namespace blockjit::checkpoint {

/// Whether a layer is one of GPT-2's `Conv1D` modules, whose weights are [k,n]. Other models give
/// the same names to ordinary layers, so this goes by the shape of `c_attn` in the layer's block.
bool is_conv1d(std::string_view layer, const Shards& shards);

}  // namespace blockjit::checkpoint
