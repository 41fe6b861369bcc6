#include "codegen/text.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>

namespace blockjit {

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return lower;
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  while (true) {
    const std::size_t end = text.find(separator);
    pieces.push_back(text.substr(0, end));
    if (end == std::string_view::npos) return pieces;
    text.remove_prefix(end + 1);
  }
}

std::vector<std::string_view> words(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n\v\f";
  std::vector<std::string_view> pieces;
  for (std::size_t begin = text.find_first_not_of(kSpace); begin != std::string_view::npos;) {
    const std::size_t end = std::min(text.find_first_of(kSpace, begin), text.size());
    pieces.push_back(text.substr(begin, end - begin));
    begin = text.find_first_not_of(kSpace, end);
  }
  return pieces;
}

std::optional<std::int64_t> parse_integer(std::string_view text) {
  std::int64_t value = 0;
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc{} || stop != text.data() + text.size()) return std::nullopt;
  return value;
}

std::string list_of_choices(std::span<const std::string_view> choices) {
  return fmt::format("{} or {}", fmt::join(choices.first(choices.size() - 1), ", "),
                     choices.back());
}

std::string counted(std::int64_t count, std::string_view noun, std::string_view plural) {
  if (count == 1) return fmt::format("1 {}", noun);
  return plural.empty() ? fmt::format("{} {}s", count, noun) : fmt::format("{} {}", count, plural);
}

std::string quote(std::string_view text) {
  constexpr std::size_t kLongest = 120;
  std::string shown = "'";
  for (const char c : text.substr(0, kLongest)) {
    if (c >= ' ' && c <= '~') {
      shown += c;
    } else {
      shown += fmt::format("\\x{:02X}", static_cast<unsigned char>(c));
    }
  }
  return shown + (text.size() > kLongest ? "...'" : "'");
}

std::string percent_encoded(std::string_view text) {
  std::string word;
  for (const unsigned char c : text) {
    const bool is_plain = c > ' ' && c <= '~' && c != '%' && c != '#' && c != ',';
    word += is_plain ? std::string(1, static_cast<char>(c)) : fmt::format("%{:02X}", c);
  }
  return word;
}

std::optional<std::string> percent_decoded(std::string_view word) {
  std::string text;
  for (std::size_t at = 0; at < word.size(); ++at) {
    auto byte = static_cast<unsigned char>(word[at]);
    if (byte == '%') {
      const std::string_view digits = word.substr(at + 1, 2);
      const char* const stop =
          std::from_chars(digits.data(), digits.data() + digits.size(), byte, 16).ptr;
      if (stop - digits.data() != 2) return std::nullopt;
      at += 2;
    }
    text += static_cast<char>(byte);
  }
  return text;
}

}  // namespace blockjit
