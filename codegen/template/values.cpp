#include "codegen/template/values.hpp"

#include <algorithm>
#include <optional>

#include "codegen/fail.hpp"
#include "codegen/format_rules.hpp"
#include "codegen/text.hpp"

namespace blockjit::user {
namespace {

constexpr std::array<std::string_view, 4> kExpected{
    "a whole number that fits 64 bits", "true or false", "a dtype, such as bf16 or e4m3",
    "a format, such as bf16 or e4m3:1x128"};

/// Every value is checked by way of its text. So a plain format can stand for a dtype, 0 and 1 can
/// stand for a flag, and nothing passes that a manifest could not hold.
std::optional<Value> parse(ConstantKind kind, const std::string& text) {
  switch (kind) {
    case ConstantKind::integer:
      if (const auto number = parse_integer(text)) return *number;
      break;
    case ConstantKind::flag:
      if (text == "true" || text == "1") return true;
      if (text == "false" || text == "0") return false;
      break;
    case ConstantKind::dtype:
      for (const DTypeTraits& row : kDTypes) {
        if (row.name == text) return row.type;
      }
      break;
    case ConstantKind::format:
      return Format::parse(text);
  }
  return std::nullopt;
}

}  // namespace

Value as_kind(ConstantKind kind, std::string_view name, const Value& value) {
  const std::string text = text_of(value);
  std::string reason;
  try {
    const Format* const format = std::get_if<Format>(&value);
    reason = format != nullptr && kind == ConstantKind::format ? format_fault(*format) : "";
    const std::optional<Value> parsed = parse(kind, lower_case(text));
    if (parsed && reason.empty()) return *parsed;
  } catch (const Error& error) {
    reason = error.what();
  }
  fail(ErrorCode::invalid_spec, "{} is {}, but must be {}{}", name, quote(text),
       kExpected.at(static_cast<std::size_t>(kind)), reason.empty() ? "" : " (" + reason + ")");
}

std::string text_of(const Value& value) {
  const auto show = []<typename Held>(const Held& held) {
    if constexpr (std::is_same_v<Held, DType> || std::is_same_v<Held, Format>) {
      return to_string(held);
    } else {
      return fmt::format("{}", held);
    }
  };
  return std::visit(show, value);
}

}  // namespace blockjit::user
