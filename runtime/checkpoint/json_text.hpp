#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace blockjit::checkpoint {

/// A JSON file as Python writes it, made fit for a strict parser. `NaN`, `Infinity` and integers
/// past 64 bits become marked strings, which `restore` turns back.
class JsonText {
 public:
  /// Throws `bad_file` if it cannot be read, or is too large or too deeply nested.
  explicit JsonText(const std::filesystem::path& path);

  /// Parses it as an object of nlohmann's type `Json`.
  template <typename Json>
  [[nodiscard]] Json parse() const {
    try {
      Json root = Json::parse(text_);
      if (root.is_object()) return root;
    } catch (const typename Json::exception& error) {
      reject(error.what());
    }
    reject("it is not an object");
  }

  [[nodiscard]] std::string restore(std::string_view json) const;

 private:
  [[noreturn]] void reject(std::string_view cause) const;

  std::filesystem::path path_;
  std::string mark_;
  std::string text_;
};

}  // namespace blockjit::checkpoint
