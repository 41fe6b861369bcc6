#pragma once

#include <string>
#include <string_view>

#include "codegen/fail.hpp"

namespace blockjit::user {

/// A line of a template.
struct Place {
  std::string file;
  int line = 0;
};

/// Reads the words of one `#pragma blockjit` from left to right. Spaces between them are skipped.
class PragmaText {
 public:
  PragmaText(std::string_view text, Place place) : rest_(text), place_(std::move(place)) {}

  [[nodiscard]] const Place& place() const { return place_; }
  [[nodiscard]] bool is_done();

  /// Whether this character comes next. If so, it is passed.
  bool take(char wanted);
  void need(char wanted);
  /// Letters, digits and `_`: a name or a whole number. `what` is for the message if none is next.
  std::string_view word(std::string_view what);
  /// The same, but it must be a name that C++ allows.
  std::string name(std::string_view what);
  /// Up to a space or a comma, such as "e4m3:1x128" or "-1e-6". Spaces beside a colon
  /// are dropped, since clang-format adds them.
  std::string value(std::string_view what);

  /// Throws `bad_file`, with the file and the line.
  template <typename... Args>
  [[noreturn]] void reject(fmt::format_string<Args...> message, Args&&... args) const {
    fail(ErrorCode::bad_file, "{}:{}: {}", place_.file, place_.line,
         fmt::format(message, std::forward<Args>(args)...));
  }
  [[noreturn]] void expected(std::string_view what);

 private:
  std::string_view cut(std::size_t size, std::string_view what);

  std::string_view rest_;
  Place place_;
};

}  // namespace blockjit::user
