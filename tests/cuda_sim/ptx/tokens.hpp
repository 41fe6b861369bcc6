#pragma once

#include <cstdint>
#include <string_view>

namespace cuda_sim {

// A cursor over PTX text. A token is a word, a quoted string or one punctuation mark. An opcode
// with its modifiers is one word, but directives are split at each dot.
class Tokens {
 public:
  explicit Tokens(std::string_view text) : rest_(text) { advance(); }

  bool done() const { return token_.empty(); }
  int line() const { return line_; }
  std::string_view peek() const { return token_; }
  std::string_view next();
  bool take(std::string_view token);
  void expect(std::string_view token);
  void skip_line();
  void skip_past(std::string_view token);

 private:
  void advance();
  void skip_blanks();

  std::string_view rest_;
  std::string_view token_;
  int line_ = 1;
};

}  // namespace cuda_sim
