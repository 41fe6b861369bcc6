#pragma once

#include <fmt/format.h>

#include <nlohmann/json.hpp>

namespace blockjit::cli {

using Json = nlohmann::ordered_json;

/// A path need not be UTF-8, so bytes that are not are replaced.
inline void print_json(const Json& value) {
  fmt::print("{}\n", value.dump(2, ' ', false, Json::error_handler_t::replace));
}

/// A string or a number, as a person reads it.
inline std::string text(const Json& value) {
  return value.is_string() ? value.get<std::string>() : value.dump();
}

}  // namespace blockjit::cli
