// A spec's text, read and printed by its op's keys.

#include <fmt/format.h>

#include "codegen/any_spec.hpp"
#include "codegen/spec_text.hpp"

namespace blockjit {
namespace {

template <typename Fields>
Fields read_keys(const SpecText& text, Fields spec, SpecFolder& /*folder*/) {
  std::vector<std::string_view> names{"m"};
  each_key<Fields>([&](const auto& key) { names.push_back(key.name); });
  names.emplace_back("variant");
  text.allow_only(names);

  each_key<Fields>([&](const auto& key) {
    if (key.is_optional && !text.has(key.name)) return;
    auto value = key.get(spec);
    text.read(key.name, value);
    key.set(spec, value);
  });
  return spec;
}

TemplateSpec read_keys(const SpecText& text, const TemplateSpec& /*defaults*/, SpecFolder& folder) {
  return OpDescriptor<TemplateSpec>::read(text, folder);
}

template <typename Fields>
Spec read(const SpecText& text, const Fields& defaults, SpecFolder& folder) {
  Fields spec = read_keys(text, defaults, folder);
  if (text.has("m")) text.read("m", spec.m);
  if (text.has("variant")) spec.variant = text.word("variant");
  return spec;
}

template <typename Value>
std::string text_of(const Value& value) {
  using std::to_string;
  if constexpr (requires { value_names(value); }) {
    return std::string(value_names(value).at(static_cast<std::size_t>(value)));
  } else if constexpr (requires { value.has_value(); }) {
    return value ? text_of(*value) : "";
  } else if constexpr (std::is_floating_point_v<Value>) {
    return fmt::format("{}", value);
  } else {
    return to_string(value);
  }
}

template <typename Fields>
std::string print(const Fields& spec, const std::filesystem::path* folder) {
  std::string text(OpDescriptor<Fields>::kName);
  if (spec.m != MRange{}) text += " m=" + to_string(spec.m);
  each_key<Fields>([&](const auto& key) {
    if (key.is_optional && key.get(spec) == key.get(Fields{})) return;
    text.append(" ").append(key.name).append("=").append(text_of(key.get(spec)));
  });
  if constexpr (requires { OpDescriptor<Fields>::print(spec, folder); })
    text += OpDescriptor<Fields>::print(spec, folder);
  if (!spec.variant.empty()) text += " variant=" + spec.variant;
  return text;
}

}  // namespace

Spec Spec::parse(std::string_view text) {
  SpecFolder working;
  return parse_spec(text, working);
}

Spec parse_spec(std::string_view text, SpecFolder& folder) {
  const SpecText words(text);
  AnySpec defaults;
  each_op([&]<typename Fields>(const Fields& fields) {
    if (OpDescriptor<Fields>::kName == words.op()) defaults = fields;
  });
  return std::visit([&](const auto& fields) { return read(words, fields, folder); }, defaults);
}

std::string to_string(const Spec& spec) { return spec_text(spec, {}); }

std::string spec_text(const Spec& spec, const std::filesystem::path& folder) {
  return std::visit([&](const auto& fields) { return print(fields, &folder); }, fields_of(spec));
}

std::string identity_of(const Spec& spec) {
  return std::visit([](const auto& fields) { return print(fields, nullptr); }, fields_of(spec));
}

}  // namespace blockjit
