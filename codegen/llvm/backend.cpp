#include "codegen/llvm/backend.hpp"

#include "codegen/any_spec.hpp"
#include "codegen/llvm/compiler.hpp"
#include "codegen/llvm/recipe.hpp"
#include "codegen/target_table.hpp"
#include "codegen/templates.hpp"

namespace blockjit::ir {
namespace {

std::vector<Recipe> recipes_of(const Spec& spec, Target target) {
  return std::visit([&](const auto& fields) { return recipes(fields, target); }, fields_of(spec));
}

Recipe recipe_of(const Spec& spec, Target target, std::string_view variant) {
  return recipe_named(recipes_of(spec, target), spec.op(), variant);
}

std::string source_of(const Recipe& recipe, Target target) {
  std::string text(template_text("llvm/types.ll"));
  text += "\n; ---- The constants of this kernel ----\n" + recipe.constants.text();
  const std::string arch = "arch_" + architecture();
  std::vector<std::string_view> names{
      "basics", "lanes", arch,    has_feature(target, "f16c") ? "half_native" : "half_soft",
      "floats", "codes", "spans", "scales"};
  names.insert(names.end(), recipe.templates.begin(), recipe.templates.end());
  for (const std::string_view name : names) {
    const std::string path = fmt::format("llvm/{}.ll", name);
    text += fmt::format("\n; ---- {} ----\n{}", path, template_text(path));
  }
  return text;
}

bool serves(const Spec& /*spec*/, Target target) { return !is_cuda(target); }

Plan plan(const Spec& spec, Target target, Vendor /*vendor*/) {
  return plan_from(recipes_of(spec, target), backend());
}

Binary generate(const Spec& spec, Target target, std::string_view variant,
                const Toolchain& /*toolchain*/) {
  const Recipe recipe = recipe_of(spec, target, variant);
  std::set<std::string> stages;
  for (const Route& route : recipe.variant.routes) {
    for (const Stage& stage : route.stages) stages.insert(stage.symbol);
  }
  return compile(source_of(recipe, target), stages, target);
}

std::string source(const Spec& spec, Target target, std::string_view variant) {
  return source_of(recipe_of(spec, target, variant), target);
}

}  // namespace

const Backend& backend() {
  static constexpr Backend kBackend{
      .name = "llvm",
      .form = CodeForm::object,
      .compiler = [](const Toolchain& /*toolchain*/) { return compiler_name(); },
      .serves = serves,
      .plan = plan,
      .generate = generate,
      .source = source};
  return kBackend;
}

}  // namespace blockjit::ir
