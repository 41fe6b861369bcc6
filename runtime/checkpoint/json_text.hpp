#pragma once

#include <filesystem>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

namespace blockjit::checkpoint {

/// JSON as Python writes it, made fit for a strict parser. `NaN`, `Infinity` and integers past 64
/// bits become marked strings, which `restore` turns back.
class JsonText {
 public:
  /// Throws `bad_file` if it cannot be read, or is too large or too deeply nested.
  explicit JsonText(const std::filesystem::path& path);
  /// The same for JSON inside another file. Messages call it `name`.
  JsonText(std::string name, std::string_view text);

  /// Parses it as an object, in time that is proportional to its length. Throws `bad_file`.
  [[nodiscard]] nlohmann::ordered_json parse() const;

  [[nodiscard]] std::string restore(std::string_view json) const;

 private:
  void take(std::string_view text);
  [[noreturn]] void reject(std::string_view cause) const;

  std::string name_;
  std::string mark_;
  std::string text_;
};

}  // namespace blockjit::checkpoint
