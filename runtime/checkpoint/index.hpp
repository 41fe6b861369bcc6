#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>

namespace blockjit::checkpoint {

inline constexpr const char* kIndexName = "model.safetensors.index.json";

/// The shard of each tensor, as a path inside the checkpoint's folder.
using WeightMap = std::map<std::string, std::string>;

/// Throws `bad_file`, also for a path that is absolute or has "..".
WeightMap read_index(const std::filesystem::path& path);

std::string index_text(const WeightMap& shards, std::int64_t tensor_bytes);

}  // namespace blockjit::checkpoint
