#pragma once

#include <filesystem>
#include <map>
#include <string>

namespace blockjit::checkpoint {

inline constexpr const char* kIndexName = "model.safetensors.index.json";

/// A sharded checkpoint's index.
struct Index {
  /// The shard of each tensor, as a path inside the checkpoint's folder.
  std::map<std::string, std::string, std::less<>> shards;
  /// The JSON of each value under "metadata".
  std::map<std::string, std::string, std::less<>> metadata;

  /// Throws `bad_file`, also for a path that is absolute or has "..".
  static Index read(const std::filesystem::path& path);

  [[nodiscard]] std::string text() const;
};

/// Whether a path that a file gives stays inside that file's folder.
bool stays_in_folder(const std::string& path);

}  // namespace blockjit::checkpoint
