#include "codegen/template/pragma_text.hpp"

#include <algorithm>

#include "codegen/template/directives.hpp"
#include "codegen/text.hpp"

namespace blockjit::user {

bool PragmaText::is_done() {
  rest_.remove_prefix(std::min(rest_.find_first_not_of(' '), rest_.size()));
  return rest_.empty();
}

bool PragmaText::take(char wanted) {
  if (is_done() || rest_.front() != wanted) return false;
  rest_.remove_prefix(1);
  return true;
}

void PragmaText::need(char wanted) {
  if (!take(wanted)) expected(fmt::format("'{}'", wanted));
}

std::string_view PragmaText::word(std::string_view what) {
  if (is_done()) expected(what);
  return cut(std::ranges::find_if_not(rest_, is_name_character) - rest_.begin(), what);
}

std::string PragmaText::name(std::string_view what) {
  constexpr std::size_t kLongest = 32;
  const std::string_view found = word(what);
  if (found.size() > kLongest || found.front() <= '9' || found.front() == '_') {
    reject("{} cannot be {}: a name starts with a letter, and has at most {} characters",
           quote(found), what, kLongest);
  }
  return std::string(found);
}

std::string PragmaText::value(std::string_view what) {
  std::string all;
  do {
    if (is_done()) expected(what);
    all.append(all.empty() ? "" : ":")
        .append(cut(std::min(rest_.find_first_of(" ,:"), rest_.size()), what));
  } while (take(':'));
  return all;
}

void PragmaText::expected(std::string_view what) {
  reject("expected {}, but found {}", what, is_done() ? "the end of the line" : quote(rest_));
}

std::string_view PragmaText::cut(std::size_t size, std::string_view what) {
  if (size == 0) expected(what);
  const std::string_view found = rest_.substr(0, size);
  rest_.remove_prefix(size);
  return found;
}

}  // namespace blockjit::user
