#include "codegen/template/instance.hpp"

#include <algorithm>

#include "codegen/text.hpp"

namespace blockjit::user {
namespace {

/// A dtype is a format with no scales.
Format format_of(const Value& value) {
  const DType* const type = std::get_if<DType>(&value);
  return type != nullptr ? *type : std::get<Format>(value);
}

void derive(Instance& instance) {
  const Declarations& declared = instance.declared();
  for (std::size_t i = 0; i < instance.constants.size(); ++i) {
    const Value& value = instance.constants[i];
    if (const auto* number = std::get_if<std::int64_t>(&value)) instance.slots[i] = *number;
    if (const auto* flag = std::get_if<bool>(&value)) instance.slots[i] = *flag ? 1 : 0;
  }
  for (std::size_t i = 0; i < declared.sizes.size(); ++i)
    instance.slots[kFirstSizeSlot + i] = declared.sizes[i].sample;
  instance.formats.resize(declared.arguments.size());
  for (std::size_t i = 0; i < declared.arguments.size(); ++i) {
    if (const DeclaredTensor* tensor = declared.arguments[i].tensor()) {
      const auto* const constant = std::get_if<std::size_t>(&tensor->format);
      instance.formats[i] = constant != nullptr ? format_of(instance.constants[*constant])
                                                : std::get<Format>(tensor->format);
    } else if (const auto* number = std::get_if<std::int64_t>(
                   &std::get<DeclaredScalar>(declared.arguments[i].form).value)) {
      instance.slots[kFirstArgumentSlot + i] = *number;
    }
  }
  if (instance.name.empty()) instance.name = "default";
}

/// Such as "rows_4". It has only the characters that a variant's name may have.
std::string name_part(const DeclaredConstant& constant, const Value& value) {
  std::string part = lower_case(constant.name) + "_" + text_of(value);
  std::ranges::replace(part, ':', '_');
  return part;
}

}  // namespace

TemplateSpec Instance::spec() const {
  TemplateSpec fixed{.source = source};
  for (std::size_t i = 0; i < constants.size(); ++i)
    fixed.constants.push_back({declared().constants[i].name, constants[i]});
  return fixed;
}

std::vector<Instance> instances_of(const TemplateSpec& spec) {
  std::vector<Instance> all{{.source = spec.source, .name = {}, .constants = {}}};
  for (const DeclaredConstant& constant : Template::State::of(spec.source).declarations.constants) {
    const auto given = std::ranges::find(spec.constants, constant.name, &Constant::name);
    if (given != spec.constants.end()) {
      for (Instance& instance : all) instance.constants.push_back(given->value);
      continue;
    }
    std::vector<Instance> swept;
    for (const Instance& instance : all) {
      for (const Value& value : constant.values) {
        Instance& next = swept.emplace_back(instance);
        next.name += (next.name.empty() ? "" : "-") + name_part(constant, value);
        next.constants.push_back(value);
      }
    }
    all = std::move(swept);
  }
  for (Instance& instance : all) derive(instance);
  return all;
}

TemplateSpec reference_of(const TemplateSpec& spec) {
  TemplateSpec reference{.m = spec.m, .source = spec.source, .constants = spec.constants};
  for (const DeclaredConstant& constant : Template::State::of(spec.source).declarations.constants) {
    if (!constant.is_swept) continue;
    std::erase_if(reference.constants,
                  [&](const Constant& one) { return one.name == constant.name; });
    reference.constants.push_back(
        {constant.name, constant.reference.value_or(constant.values.front())});
  }
  return reference;
}

Extents evaluate(const std::vector<Expression>& extents, const Slots& slots) {
  Extents values{1, 1, 1};
  for (std::size_t i = 0; i < extents.size(); ++i) values[i] = extents[i].evaluate(slots);
  return values;
}

}  // namespace blockjit::user
