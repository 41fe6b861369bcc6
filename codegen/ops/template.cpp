#include <fmt/ranges.h>

#include "codegen/spec_rules.hpp"
#include "codegen/spec_text.hpp"
#include "codegen/template/instance.hpp"
#include "codegen/text.hpp"

namespace blockjit {
namespace {

namespace fs = std::filesystem;

/// The given constants and the defaults, in the template's order. Swept ones may stay open.
std::vector<Constant> canonical_constants(const std::vector<Constant>& given,
                                          const Template::State& source, const SpecRules& rules) {
  const std::vector<user::DeclaredConstant>& declared = source.declarations.constants;
  const std::string& file = source.sources.files.front().name;
  std::vector<const Constant*> chosen(declared.size());
  std::vector<std::string_view> names(declared.size());
  std::ranges::transform(declared, names.begin(), &user::DeclaredConstant::name);
  for (const Constant& constant : given) {
    const auto found = std::ranges::find(names, lower_case(constant.name), lower_case);
    if (found == names.end()) {
      rules.reject("{} has no constant {}; it has {}", file, quote(constant.name),
                   names.empty() ? "none" : fmt::to_string(fmt::join(names, ", ")));
    }
    if (std::exchange(chosen[found - names.begin()], &constant) != nullptr)
      rules.reject("{} is given twice", *found);
  }
  std::vector<Constant> all;
  for (std::size_t i = 0; i < declared.size(); ++i) {
    const auto& [name, place, kind, values, is_swept, reference] = declared[i];
    if (chosen[i] != nullptr) {
      all.push_back({name, user::as_kind(kind, "template: " + name, chosen[i]->value)});
    } else if (values.empty()) {
      rules.reject("the constant {} is missing; {}:{} declares it as {}, with no default", name,
                   place.file, place.line, user::kConstantKinds.at(static_cast<std::size_t>(kind)));
    } else if (!is_swept) {
      all.push_back({name, values.front()});
    }
  }
  return all;
}

/// Every variant has the same tensors.
void check_tensors(const user::Instance& instance, const SpecRules& rules) {
  const std::vector<user::DeclaredArgument>& arguments = instance.declared().arguments;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const user::DeclaredTensor* const tensor = arguments[i].tensor();
    if (tensor != nullptr && tensor->below && !is_index(instance.formats[i].element()))
      rules.reject("{} has 'below', which is only for int32 and int64", arguments[i].name);
    if (tensor == nullptr || !instance.formats[i].scaled() || tensor->shape.size() == 2) continue;
    rules.reject("{} is {}, which has scales, so it must be a matrix, but its shape is {}",
                 arguments[i].name, to_string(instance.formats[i]), tensor->shape_text());
  }
}

std::string decoded(std::string_view key, std::string_view word) {
  const std::optional<std::string> text = percent_decoded(word);
  if (text && !text->empty()) return *text;
  fail(ErrorCode::invalid_spec,
       "template: {} has {}, but must not be empty, and a % must start two hex digits, as in %20 "
       "for a space or %25 for itself",
       key, quote(word));
}

std::vector<std::string> decoded_list(const SpecText& text, std::string_view key) {
  std::vector<std::string> all;
  if (!text.has(key)) return all;
  for (const std::string_view item : split(text.as_typed(key), ','))
    all.push_back(decoded(key, item));
  return all;
}

/// Relative if it lies under the folder, so that the two can be moved together.
std::string path_text(const fs::path& path, const fs::path& folder) {
  const fs::path relative = path.lexically_relative(folder);
  const bool is_under = !folder.empty() && !relative.empty() && *relative.begin() != "..";
  return percent_encoded((is_under ? relative : path).string());
}

std::string source_text(const Template::State& source, const fs::path& folder) {
  std::string text = " file=" + path_text(source.path, folder);
  const char* separator = " include=";
  for (const fs::path& path : source.options.include_dirs)
    text += std::exchange(separator, ",") + path_text(path, folder);
  separator = " options=";
  for (const std::string& option : source.options.compiler_options)
    text += std::exchange(separator, ",") + percent_encoded(option);
  return text;
}

}  // namespace

Spec::Spec(const TemplateSpec& spec) : fields_(Fields::checked(spec)) {}

TemplateSpec Spec::user_template() const { return fields_->as<TemplateSpec>(); }

void OpDescriptor<TemplateSpec>::check(TemplateSpec& spec, const SpecRules& rules) {
  const Template::State& source = Template::State::of(spec.source);
  spec.constants = canonical_constants(spec.constants, source, rules);
  if (!source.declarations.has_m()) {
    if (spec.m.min > 1) rules.reject("m is {}, but no tensor has the extent M", to_string(spec.m));
    spec.m = 1;
  }
  check_tensors(user::instances_of(user::reference_of(spec)).front(), rules);
}

TemplateSpec OpDescriptor<TemplateSpec>::read(const SpecText& text, SpecFolder& folder) {
  const fs::path file = folder.path / decoded("file", text.as_typed("file"));
  TemplateOptions options{.compiler_options = decoded_list(text, "options")};
  std::string opening = percent_encoded(file.string());
  for (const std::string& path : decoded_list(text, "include"))
    options.include_dirs.push_back(folder.path / path);
  for (const char* key : {"include", "options"})
    opening += " " + (text.has(key) ? text.as_typed(key) : "");

  TemplateSpec spec{.source = folder.opened.try_emplace(opening, file, options).first->second};
  for (const std::string& key : text.keys()) {
    if (key != "m" && key != "variant" && key != "file" && key != "include" && key != "options")
      spec.constants.push_back({key, text.word(key)});
  }
  return spec;
}

std::string OpDescriptor<TemplateSpec>::print(const TemplateSpec& spec, const fs::path* folder) {
  const Template::State& source = Template::State::of(spec.source);
  std::string text = folder != nullptr
                         ? source_text(source, *folder)
                         : fmt::format(" {}:{}", source.declarations.entry, source.hash);
  for (const auto& [name, value] : spec.constants)
    text += fmt::format(" {}={}", name, user::text_of(value));
  return text;
}

}  // namespace blockjit
