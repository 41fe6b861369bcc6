#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

/// Finds the preprocessor's directives in C++ source, with no compiler. A cache hit may have none,
/// and must still know which files a template includes and what it declares.
namespace blockjit::user {

struct Directive {
  std::string name;  ///< Such as "include".
  /// What follows the name, on one line and with no comments.
  std::string rest;
  /// Where it lies in the source, from its `#` to the end of its last line.
  std::size_t begin = 0;
  std::size_t end = 0;
  int line = 0;
  /// Whether it is inside an `#if` other than the file's include guard. No condition is evaluated.
  bool is_conditional = false;
};

/// Lines must end in "\n".
std::vector<Directive> directives_of(std::string_view source);

/// A header that a directive names, by `#include` or in a `__has_include(...)`.
struct HeaderName {
  std::string spelling;  ///< With its quotes or angle brackets. Empty if a macro gives it.
  /// The part of the directive's `rest` that names it, with any `__has_include(` and `)`.
  std::size_t begin = 0;
  std::size_t end = 0;

  [[nodiscard]] std::string path() const { return spelling.substr(1, spelling.size() - 2); }
  [[nodiscard]] bool is_quoted() const { return spelling.front() == '"'; }
};

/// An `#include` whose name comes from a macro has none.
std::vector<HeaderName> headers_of(const Directive& directive);

constexpr bool is_name_character(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_';
}

}  // namespace blockjit::user
