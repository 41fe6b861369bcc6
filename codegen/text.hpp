#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace blockjit {

/// ASCII lower case, whatever the locale.
std::string lower_case(std::string_view text);

/// The pieces between separators, empty ones included.
std::vector<std::string_view> split(std::string_view text, char separator);

/// The pieces between runs of white space.
std::vector<std::string_view> words(std::string_view text);

/// A decimal integer that fills `text` and fits 64 bits.
std::optional<std::int64_t> parse_integer(std::string_view text);

/// "a, b or c". There must be at least two.
std::string list_of_choices(std::span<const std::string_view> choices);

/// "1 thread" or "2 threads". Give `plural` for a noun that does not simply gain an "s".
std::string counted(std::int64_t count, std::string_view noun, std::string_view plural = {});

/// A user's text for a message: in quotes, cut if long, with unprintable bytes spelled out.
std::string quote(std::string_view text);

/// Text as one word of a spec or a manifest. As in a URL, each byte that could end the word or
/// mean something else is written as % and two hex digits.
std::string percent_encoded(std::string_view text);
/// Nothing if a % lacks its digits.
std::optional<std::string> percent_decoded(std::string_view word);

}  // namespace blockjit
