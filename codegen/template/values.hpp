#pragma once

#include <array>
#include <string>
#include <string_view>

#include <blockjit/template.hpp>

/// The values of a template's constants. Only these four types reach its source, and never text.
namespace blockjit::user {

using Value = Constant::Value;

/// In the order of `Value`.
enum class ConstantKind { integer, flag, dtype, format };
inline constexpr std::array<std::string_view, 4> kConstantKinds{"int", "bool", "dtype", "format"};

/// The value as one of that kind. Throws `invalid_spec`, with a message that starts with `name`.
Value as_kind(ConstantKind kind, std::string_view name, const Value& value);

/// As a spec spells it.
std::string text_of(const Value& value);

}  // namespace blockjit::user
