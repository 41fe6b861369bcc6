#pragma once

#include <nlohmann/json.hpp>
#include <string>

namespace blockjit::checkpoint {

/// It keeps the order of keys, and so searches an object from its start. To read many keys of one
/// object, iterate over it.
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

/// Whether Python would take it for true.
inline bool is_set(const Json& value) {
  if (value.is_string()) return !value.get_ref<const std::string&>().empty();
  return !value.empty() && value != false && value != 0;
}

/// A string or a number that is kept as text (see json_text.hpp) as it is, and anything else as
/// JSON, for a message.
inline std::string text_of(const Json& value) {
  if (value.is_binary()) return {value.get_binary().begin(), value.get_binary().end()};
  return value.is_string() ? value.get<std::string>() : value.dump();
}

}  // namespace blockjit::checkpoint
