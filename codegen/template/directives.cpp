#include "codegen/template/directives.hpp"

#include <algorithm>
#include <array>

namespace blockjit::user {
namespace {

constexpr std::size_t kNowhere = std::string_view::npos;

/// Cuts source into pieces, so that a `#` in a comment or a literal is not taken for a directive.
class Lexer {
 public:
  enum class Kind { nothing, space, line_end, text };
  struct Piece {
    Kind kind;
    std::string_view text;
  };

  explicit Lexer(std::string_view source) : source_(source) {}

  [[nodiscard]] bool is_done() const { return at_ == source_.size(); }
  [[nodiscard]] std::size_t position() const { return at_; }
  [[nodiscard]] bool is_at_line_end() const { return is_done() || source_[at_] == '\n'; }

  /// In an `#include`, `<a//b>` and `"a\"` are names.
  Piece next(bool expects_header = false) {
    const std::string_view rest = source_.substr(at_);
    const char first = rest.front();
    if (first == '\n') return take(Kind::line_end, 1);
    if (const std::size_t size = splice_size(rest)) return take(Kind::nothing, size);
    if (first == ' ' || first == '\t' || first == '\f' || first == '\v')
      return take(Kind::space, 1);
    if (rest.starts_with("\xC2\xA0")) return take(Kind::space, 2);
    if (rest.starts_with("%:")) return take(Kind::text, 2);
    if (rest.starts_with("/*")) return take(Kind::space, past(rest, "*/", 2));
    if (rest.starts_with("//")) return take(Kind::space, line_comment_size(rest));
    if (expects_header && (first == '<' || first == '"')) {
      const std::size_t last = rest.find_first_of(first == '<' ? ">\n" : "\"\n", 1);
      if (last != kNowhere && rest[last] != '\n') return take(Kind::text, last + 1);
    }
    if (first == '"' || first == '\'') return take(Kind::text, literal_size(rest));
    return take(Kind::text, is_name_character(first) ? word_size(rest) : 1);
  }

 private:
  Piece take(Kind kind, std::size_t size) {
    const std::string_view text = source_.substr(at_, size);
    at_ += text.size();
    return {kind, text};
  }

  static std::size_t past(std::string_view text, std::string_view ending, std::size_t from) {
    const std::size_t found = text.find(ending, from);
    return found == kNowhere ? text.size() : found + ending.size();
  }

  /// A backslash that joins two lines. Compilers allow spaces after it.
  static std::size_t splice_size(std::string_view text) {
    if (text.front() != '\\') return 0;
    const std::size_t end = text.find_first_not_of(" \t", 1);
    return end != kNowhere && text[end] == '\n' ? end + 1 : 0;
  }

  static std::size_t line_comment_size(std::string_view text) {
    std::size_t size = 0;
    while (size < text.size() && text[size] != '\n')
      size += std::max<std::size_t>(splice_size(text.substr(size)), 1);
    return size;
  }

  /// One that is not closed, such as an apostrophe under `#if 0`, ends with its line.
  static std::size_t literal_size(std::string_view text) {
    std::size_t size = 1;
    while (size < text.size() && text[size] != '\n') {
      if (text[size] == text.front()) return size + 1;
      size += text[size] == '\\' ? 2 : 1;
    }
    return size;
  }

  /// A name, a number such as 1'000, or a raw string literal with its prefix.
  static std::size_t word_size(std::string_view text) {
    const bool is_number = text.front() >= '0' && text.front() <= '9';
    std::size_t size = 1;
    while (size < text.size() &&
           (is_name_character(text[size]) || (is_number && text[size] == '\'')))
      ++size;
    constexpr std::array<std::string_view, 5> kRawPrefixes{"R", "LR", "uR", "UR", "u8R"};
    if (!text.substr(size).starts_with('"') ||
        std::ranges::count(kRawPrefixes, text.substr(0, size)) == 0)
      return size;
    constexpr std::size_t kLongestDelimiter = 16;
    const std::size_t delimiter = text.substr(size + 1, kLongestDelimiter + 1).find('(');
    if (delimiter == kNowhere) return size;
    return past(text, ")" + std::string(text.substr(size + 1, delimiter)) + '"', size);
  }

  std::string_view source_;
  std::size_t at_ = 0;
};

/// Reads from after the `#`.
void read_directive(Lexer& lexer, Directive& directive) {
  for (bool has_name = false; !lexer.is_at_line_end();) {
    const Lexer::Piece piece = lexer.next(directive.name == "include" && directive.rest.empty());
    if (piece.kind == Lexer::Kind::nothing) continue;
    const bool is_text = piece.kind == Lexer::Kind::text;
    if (!directive.name.empty() && !(is_text && is_name_character(piece.text.front())))
      has_name = true;
    if (is_text) {
      (has_name ? directive.rest : directive.name) += piece.text;
    } else if (!directive.rest.empty()) {
      directive.rest += ' ';
    }
  }
  directive.rest.erase(directive.rest.find_last_not_of(' ') + 1);
  directive.end = lexer.position();
}

void mark_conditionals(std::vector<Directive>& all) {
  const auto is_pragma = [](const Directive& one) { return one.name == "pragma"; };
  const auto first = std::ranges::find_if_not(all, is_pragma);
  const bool starts_as_guard = all.end() - first > 2 && first->name == "ifndef" &&
                               first[1].name == "define" && first[1].rest.starts_with(first->rest);
  int guards = starts_as_guard ? 1 : 0;
  int depth = 0;
  for (Directive& directive : all) {
    if (directive.name == "endif" && depth > 0) --depth;
    directive.is_conditional = depth > guards;
    if (directive.name.starts_with("if")) ++depth;
    if ((depth == 0 && directive.name == "endif") ||
        (depth == 1 && directive.name.starts_with("el")))
      guards = 0;
  }
}

/// The name that starts at `begin`, if one does.
std::optional<HeaderName> header_at(std::string_view text, std::size_t begin) {
  if (begin >= text.size() || (text[begin] != '"' && text[begin] != '<')) return std::nullopt;
  const std::size_t last = text.find(text[begin] == '"' ? '"' : '>', begin + 1);
  if (last == kNowhere) return std::nullopt;
  return HeaderName{std::string(text.substr(begin, last + 1 - begin)), begin, last + 1};
}

}  // namespace

std::vector<Directive> directives_of(std::string_view source) {
  std::vector<Directive> all;
  Lexer lexer(source);
  int line = 1;
  std::size_t counted = 0;
  for (bool is_line_start = true; !lexer.is_done();) {
    const std::size_t begin = lexer.position();
    const Lexer::Piece piece = lexer.next();
    if (is_line_start && (piece.text == "#" || piece.text == "%:")) {
      line += std::ranges::count(source.substr(counted, begin - counted), '\n');
      counted = begin;
      read_directive(lexer, all.emplace_back(Directive{"", "", begin, begin, line}));
    }
    if (piece.kind == Lexer::Kind::text) is_line_start = false;
    if (piece.kind == Lexer::Kind::line_end) is_line_start = true;
  }
  mark_conditionals(all);
  return all;
}

std::vector<HeaderName> headers_of(const Directive& directive) {
  const std::string_view rest = directive.rest;
  std::vector<HeaderName> all;
  if (directive.name == "include") {
    if (auto header = header_at(rest, 0)) all.push_back(std::move(*header));
    return all;
  }
  constexpr std::string_view kTest = "__has_include";
  const auto after_spaces = [&](std::size_t at) { return rest.find_first_not_of(' ', at); };
  for (std::size_t at = rest.find(kTest); at != kNowhere; at = rest.find(kTest, at + 1)) {
    const std::size_t open = after_spaces(at + kTest.size());
    if (open == kNowhere || rest[open] != '(') continue;
    const std::optional<HeaderName> header = header_at(rest, after_spaces(open + 1));
    const std::size_t close = header ? after_spaces(header->end) : kNowhere;
    if (header && close != kNowhere && rest[close] == ')') {
      all.push_back({header->spelling, at, close + 1});
      at = close;
    } else if (directive.name != "define") {
      all.push_back({"", at, open});
    }
  }
  return all;
}

}  // namespace blockjit::user
