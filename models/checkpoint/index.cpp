#include "models/checkpoint/index.hpp"

#include <algorithm>

#include "codegen/fail.hpp"
#include "codegen/text.hpp"
#include "models/checkpoint/json_lookup.hpp"
#include "models/checkpoint/json_text.hpp"

namespace blockjit::checkpoint {

bool stays_in_folder(const std::string& path) {
  const std::filesystem::path parts = path;
  return !parts.is_absolute() && std::count(parts.begin(), parts.end(), "..") == 0 &&
         path.find('\0') == std::string::npos;
}

Index Index::read(const std::filesystem::path& path) {
  const Json root = read_json(path);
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
    for (const auto& item : metadata.items()) index.metadata[item.key()] = json_text(item.value());
  }
  return index;
}

std::string Index::text() const try {
  // An ordered object is built whole, since adding keys one by one takes quadratic time.
  Json::object_t values;
  for (const auto& [key, value] : metadata) values.emplace_back(key, parse_json_value(key, value));
  Json root;
  if (!values.empty()) root["metadata"] = std::move(values);
  root["weight_map"] = Json::object_t(shards.begin(), shards.end());
  return json_text(root);
} catch (const nlohmann::json::type_error&) {
  fail(ErrorCode::bad_file, "a shard's name is not UTF-8, so no index can hold it");
}

}  // namespace blockjit::checkpoint
