#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "models/checkpoint/json_lookup.hpp"

/// JSON as Python reads and writes it, which allows `NaN`, `Infinity` and integers of any length.
/// `Json` has no such numbers, so it holds the text of each as a binary value.
namespace blockjit::checkpoint {

/// Parses an object, in time that is proportional to its length. Throws `bad_file` if it is not
/// one, or is too large or too deeply nested.
Json read_json(const std::filesystem::path& path);
/// The same for JSON inside another file. Messages call it `name`.
Json parse_json(std::string_view name, std::string text);
/// The same for a value of any kind.
Json parse_json_value(std::string_view name, std::string text);

/// As Python's `json.dumps` with an indent of 2 prints it, and a newline.
std::string json_text(const Json& value);

}  // namespace blockjit::checkpoint
