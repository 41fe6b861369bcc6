#pragma once

#include <string>
#include <vector>

#include "runtime/checkpoint/shards.hpp"

namespace blockjit::conversion {

/// What a checkpoint's folder has besides its shards, its index and its configs, by relative path.
struct SideFiles {
  explicit SideFiles(const checkpoint::Shards& shards);

  std::vector<std::string> copied;  ///< Such as the tokenizer.
  /// Other copies of the weights, hidden folders such as .git, and what is not a file.
  std::vector<std::string> left_out;
};

}  // namespace blockjit::conversion
