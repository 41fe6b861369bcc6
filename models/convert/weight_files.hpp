#pragma once

#include <filesystem>

#include "models/checkpoint/shards.hpp"

/// What the files of weights that lie beside a checkpoint hold.
namespace blockjit::conversion {

/// Whether its ending is that of weights in any format, or of an index of them.
bool is_weight_file(const std::filesystem::path& path);

/// Whether most of the tensors in a safetensors or PyTorch file are the model's again.
bool repeats_model(const std::filesystem::path& path, const checkpoint::Shards& model);

/// Whether it is a safetensors file with quantized tensors, or one that cannot be read.
bool is_quantized_or_broken(const std::filesystem::path& path);

}  // namespace blockjit::conversion
