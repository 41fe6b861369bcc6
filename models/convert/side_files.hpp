#pragma once

#include <string>
#include <vector>

#include "models/checkpoint/shards.hpp"

namespace blockjit::conversion {

/// What a checkpoint's folder has besides its shards, its index and its configs, by relative path.
/// All of it is copied, unless something shows that it does not belong with the converted model.
struct SideFiles {
  explicit SideFiles(const checkpoint::Shards& shards);

  std::vector<std::string> copied;  ///< Such as the tokenizer, a head or a pooler.
  /// The matrices and stacks in the safetensors files that are copied, but not in subfolders.
  std::vector<std::string> matrices;
  /// Other copies of the weights, a trainer's older checkpoints and state, hidden folders such as
  /// .git, and what is not a file. A folder that is left out whole is listed alone.
  std::vector<std::string> left_out;
};

}  // namespace blockjit::conversion
