#include "runtime/checkpoint/index.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "codegen/fail.hpp"
#include "codegen/text.hpp"
#include "runtime/checkpoint/json_text.hpp"

namespace blockjit::checkpoint {

using nlohmann::json;

WeightMap read_index(const std::filesystem::path& path) {
  const auto root = JsonText(path).parse<json>();
  const auto found = root.find("weight_map");
  if (found == root.end() || !found->is_object() || found->empty() ||
      !std::all_of(found->begin(), found->end(), [](const json& to) { return to.is_string(); })) {
    fail(ErrorCode::bad_file, "{} needs a weight_map from tensors' names to their files",
         path.string());
  }
  auto shards = found->get<WeightMap>();
  for (auto& [tensor, name] : shards) {
    const std::filesystem::path shard = name;
    if (shard.is_absolute() || std::count(shard.begin(), shard.end(), "..") != 0 ||
        name.find('\0') != std::string::npos) {
      fail(ErrorCode::bad_file, "{} puts {} in {}, which is not a path inside its folder",
           path.string(), quote(tensor), quote(name));
    }
    name = shard.lexically_normal().string();
  }
  return shards;
}

std::string index_text(const WeightMap& shards, std::int64_t tensor_bytes) try {
  return json{{"metadata", {{"total_size", tensor_bytes}}}, {"weight_map", shards}}.dump(2) + '\n';
} catch (const json::type_error&) {
  fail(ErrorCode::bad_file, "a shard's name is not UTF-8, so no index can hold it");
}

}  // namespace blockjit::checkpoint
