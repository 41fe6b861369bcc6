#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "models/checkpoint/config.hpp"
#include "models/checkpoint/index.hpp"

namespace blockjit::checkpoint {

/// What a conversion keeps in its destination until it has finished.
inline constexpr const char* kJournalName = "blockjit-convert.incomplete";

/// The folder where a config would be: `path` itself, or the one that holds that file.
std::filesystem::path folder_of(const std::filesystem::path& path);

/// Which files are the checkpoint. This is the one place that decides it. In a folder, they are the
/// first of these that is there. The first three are transformers' own rule.
///
/// 1. The file or index that config.json names as `transformers_weights`
/// 2. model.safetensors
/// 3. The shards in model.safetensors.index.json
/// 4. The shards in the only other index, such as consolidated.safetensors.index.json
/// 5. The only set of numbered shards, such as model-00001-of-00003.safetensors
/// 6. Every safetensors file
struct ModelFiles {
  /// `path` is a folder or one file. Throws `bad_file` if that leaves a choice, or finds nothing.
  ModelFiles(const std::filesystem::path& path, const Config& config);
  /// For a model that is in no file.
  ModelFiles() = default;

  bool is_one_file = true;  ///< False if the path named a folder.
  std::filesystem::path folder;
  std::vector<std::string> names;  ///< In the folder.
  std::string index_name;          ///< Empty if no index gave the names.
  /// If no index gave the names, it is any index that lists the checkpoint's one file.
  Index index;
  /// Whether one file is, by its name or by that index, only a part of a model.
  bool is_partial = false;
};

}  // namespace blockjit::checkpoint
