#include "runtime/checkpoint/index.hpp"

#include <algorithm>

#include "codegen/fail.hpp"
#include "codegen/text.hpp"
#include "runtime/checkpoint/json_lookup.hpp"
#include "runtime/checkpoint/json_text.hpp"

namespace blockjit::checkpoint {

bool stays_in_folder(const std::string& path) {
  const std::filesystem::path parts = path;
  return !parts.is_absolute() && std::count(parts.begin(), parts.end(), "..") == 0 &&
         path.find('\0') == std::string::npos;
}

Index Index::read(const std::filesystem::path& path) {
  const Json root = JsonText(path).parse();
  const Json& map = at(root, "weight_map");
  if (!map.is_object() || map.empty() ||
      !std::all_of(map.begin(), map.end(), [](const Json& to) { return to.is_string(); })) {
    fail(ErrorCode::bad_file, "{} needs a weight_map from tensors' names to their files",
         path.string());
  }
  Index index;
  for (const auto& item : map.items()) {
    const auto& shard = item.value().get_ref<const std::string&>();
    if (!stays_in_folder(shard)) {
      fail(ErrorCode::bad_file, "{} puts {} in {}, which is not a path inside its folder",
           path.string(), quote(item.key()), quote(shard));
    }
    index.shards[item.key()] = std::filesystem::path(shard).lexically_normal().string();
  }
  if (const Json& metadata = at(root, "metadata"); metadata.is_object()) {
    for (const auto& item : metadata.items()) index.metadata[item.key()] = item.value().dump();
  }
  return index;
}

std::string Index::text() const try {
  nlohmann::json root{{"weight_map", shards}};
  for (const auto& [key, value] : metadata) root["metadata"][key] = nlohmann::json::parse(value);
  return root.dump(2) + '\n';
} catch (const nlohmann::json::type_error&) {
  fail(ErrorCode::bad_file, "a shard's name is not UTF-8, so no index can hold it");
}

}  // namespace blockjit::checkpoint
