#pragma once

#include <nlohmann/json.hpp>
#include <string>

namespace blockjit::checkpoint {

using Json = nlohmann::ordered_json;

/// Null if there is none, so that lookups chain.
inline const Json& at(const Json& object, const char* key) {
  static const Json kNull;
  const auto found = object.find(key);
  return found == object.end() ? kNull : *found;
}

inline std::string text_at(const Json& object, const char* key) {
  const Json& value = at(object, key);
  return value.is_string() ? value.get<std::string>() : "";
}

}  // namespace blockjit::checkpoint
