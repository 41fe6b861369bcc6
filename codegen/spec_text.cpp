#include "codegen/spec_text.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>

#include "codegen/any_spec.hpp"
#include "codegen/fail.hpp"
#include "codegen/sizes.hpp"
#include "codegen/text.hpp"

namespace blockjit {

SpecText::SpecText(std::string_view text) {
  for (const std::string_view typed : words(text)) {
    const std::string word = lower_case(typed);
    if (op_.empty()) {
      if (!op_named(word)) {
        fail(ErrorCode::invalid_spec, "unknown op {}; a spec starts with one of: {}", quote(word),
             fmt::join(kOpNames, ", "));
      }
      op_ = word;
      continue;
    }
    const std::size_t equals = word.find('=');
    if (equals == std::string_view::npos || equals == 0 || equals + 1 == word.size()) {
      fail(ErrorCode::invalid_spec, "{}: expected key=value with no spaces, but found {}{}", op_,
           quote(word),
           op_ == name_of(Op::user_template) ? "; in a path, write a space as %20" : "");
    }
    if (!values_.emplace(word.substr(0, equals), typed.substr(equals + 1)).second) {
      fail(ErrorCode::invalid_spec, "{}: {} is given twice", op_, quote(word.substr(0, equals)));
    }
  }
  if (op_.empty()) {
    fail(ErrorCode::invalid_spec,
         "the spec is empty; one is 'gemm n=5120 k=5120 a=bf16 b=e4m3:128x128 out=bf16'");
  }
}

void SpecText::allow_only(std::span<const std::string_view> keys) const {
  for (const auto& [key, value] : values_) {
    if (std::ranges::find(keys, key) == keys.end()) {
      fail(ErrorCode::invalid_spec, "{}: unknown key {}; the keys are {}", op_, quote(key),
           fmt::join(keys, ", "));
    }
  }
}

std::vector<std::string> SpecText::keys() const {
  std::vector<std::string> all;
  all.reserve(values_.size());
  for (const auto& [key, value] : values_) all.push_back(key);
  return all;
}

std::string SpecText::word(std::string_view key) const { return lower_case(as_typed(key)); }

const std::string& SpecText::as_typed(std::string_view key) const {
  const auto found = values_.find(key);
  if (found == values_.end()) fail(ErrorCode::invalid_spec, "{}: {}= is missing", op_, key);
  return found->second;
}

void SpecText::read(std::string_view key, std::int64_t& value) const {
  const auto number = parse_integer(word(key));
  if (!number) {
    fail(ErrorCode::invalid_spec, "{}: {} is {}, but must be a whole number that fits 64 bits", op_,
         key, quote(word(key)));
  }
  value = *number;
}

void SpecText::read(std::string_view key, float& value) const {
  const std::string text = word(key);
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc{} || stop != text.data() + text.size()) {
    fail(ErrorCode::invalid_spec, "{}: {} is {}, but must be a number that fits f32, such as 7.5",
         op_, key, quote(text));
  }
}

void SpecText::read(std::string_view key, MRange& value) const {
  const std::string text = word(key);
  const std::size_t dots = text.find("..");
  const auto first = parse_integer(text.substr(0, dots));
  const auto last = dots == std::string_view::npos ? first : parse_integer(text.substr(dots + 2));
  if (!first || !last) {
    fail(ErrorCode::invalid_spec, "{}: {} is {}, but must be a number or a range such as 1..4096",
         op_, key, quote(text));
  }
  value = {*first, *last};
}

void SpecText::read(std::string_view key, Format& value) const {
  const std::string text = word(key);
  try {
    value = Format::parse(text);
  } catch (const Error& error) {
    fail(ErrorCode::invalid_spec, "{}: {} has {}", op_, key, error.what());
  }
}

void SpecText::read(std::string_view key, DType& value) const {
  std::vector<std::string_view> names;
  for (const DTypeTraits& row : kDTypes) {
    if (is_float(row.type)) names.push_back(row.name);
  }
  value = std::ranges::find(kDTypes, names[choice(key, names)], &DTypeTraits::name)->type;
}

std::size_t SpecText::choice(std::string_view key, std::span<const std::string_view> names) const {
  const auto found = std::ranges::find(names, word(key));
  if (found != names.end()) return found - names.begin();
  fail(ErrorCode::invalid_spec, "{}: {} is {}, but must be {}", op_, key, quote(word(key)),
       list_of_choices(names));
}

std::string to_string(const MRange& range) {
  if (range.min == range.max) return std::to_string(range.min);
  return fmt::format("{}..{}", range.min, range.max);
}

}  // namespace blockjit
