#include "tests/cuda_sim/ptx/tokens.hpp"

#include <algorithm>
#include <cctype>

#include "tests/cuda_sim/error.hpp"

namespace cuda_sim {
namespace {

bool in_word(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_' || c == '$' || c == '%' ||
         c == '.';
}

size_t length_through(std::string_view text, std::string_view closer, size_t from) {
  const size_t found = text.find(closer, from);
  return found == std::string_view::npos ? text.size() : found + closer.size();
}

size_t token_length(std::string_view text) {
  if (text.empty()) return 0;
  if (text[0] == '"') return length_through(text, "\"", 1);
  if (!in_word(text[0])) return 1;
  size_t length = 1;
  while (length < text.size()) {
    if (text.substr(length).starts_with("::")) {
      length += 2;
    } else if (in_word(text[length]) && (text[0] != '.' || text[length] != '.')) {
      ++length;
    } else {
      break;
    }
  }
  return length;
}

}  // namespace

void Tokens::skip_blanks() {
  while (!rest_.empty()) {
    size_t length = 1;
    if (rest_.starts_with("//")) {
      length = length_through(rest_, "\n", 2);
    } else if (rest_.starts_with("/*")) {
      length = length_through(rest_, "*/", 2);
    } else if (std::isspace(static_cast<unsigned char>(rest_[0])) == 0) {
      return;
    }
    line_ += std::ranges::count(rest_.substr(0, length), '\n');
    rest_.remove_prefix(length);
  }
}

void Tokens::advance() {
  skip_blanks();
  token_ = rest_.substr(0, token_length(rest_));
  rest_.remove_prefix(token_.size());
}

std::string_view Tokens::next() {
  if (done()) fail(CUDA_ERROR_INVALID_PTX, "the text ends too soon");
  const std::string_view token = token_;
  advance();
  return token;
}

bool Tokens::take(std::string_view token) {
  if (token_ != token) return false;
  advance();
  return true;
}

void Tokens::expect(std::string_view token) {
  if (!take(token)) fail(CUDA_ERROR_INVALID_PTX, "expected `", token, "`, found `", token_, "`");
}

void Tokens::skip_line() {
  for (const int line = line_; !done() && line_ == line;) advance();
}

void Tokens::skip_past(std::string_view token) {
  while (next() != token) {
  }
}

}  // namespace cuda_sim
