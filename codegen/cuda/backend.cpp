#include "codegen/cuda/backend.hpp"

#include "codegen/any_spec.hpp"
#include "codegen/cuda/nvrtc.hpp"
#include "codegen/cuda/recipe.hpp"
#include "codegen/fail.hpp"
#include "codegen/target_table.hpp"
#include "codegen/templates.hpp"

namespace blockjit::cuda {
namespace {

std::vector<Recipe> recipes_of(const Spec& spec, Target target) {
  return std::visit([&](const auto& fields) { return recipes(fields, target); }, fields_of(spec));
}

bool serves(const Spec& /*spec*/, Target target) { return is_cuda(target); }

Plan plan(const Spec& spec, Target target, Vendor /*vendor*/) {
  Plan plan;
  std::int64_t served = 0;
  for (Recipe& recipe : recipes_of(spec, target)) {
    if (served < recipe.last_m) {
      plan.buckets.push_back({.m = {served + 1, recipe.last_m}, .variant = plan.variants.size()});
      served = recipe.last_m;
    }
    recipe.variant.backend = &backend();
    plan.variants.push_back(std::move(recipe.variant));
  }
  if (plan.variants.size() > 1) plan.unaligned = plan.variants.size() - 1;
  return plan;
}

std::string source(const Spec& spec, Target target, std::string_view variant) {
  for (Recipe& recipe : recipes_of(spec, target)) {
    if (recipe.variant.name != variant) continue;
    std::string text(template_text("cuda/types.cuh"));
    text += "\n// ---- The constants of this kernel ----\n" + recipe.constants.text();
    recipe.templates.insert(recipe.templates.begin(), {"elements", "access"});
    for (const std::string_view name : recipe.templates) {
      const std::string path = fmt::format("cuda/{}.cuh", name);
      text += fmt::format("\n// ---- {} ----\n{}", path, template_text(path));
    }
    return text;
  }
  fail(ErrorCode::invalid_spec, "{}: no variant {}", name_of(spec.op()), variant);
}

Binary generate(const Spec& spec, Target target, std::string_view variant,
                const Toolchain& toolchain) {
  Binary binary = compile(source(spec, target, variant), target, toolchain);
  // The driver finds a kernel by its name alone.
  const std::vector<Variant> variants = plan(spec, target, Vendor::other).variants;
  for (const Route& route : std::ranges::find(variants, variant, &Variant::name)->routes) {
    for (const Stage& stage : route.stages) {
      if (binary.find(stage.symbol) == nullptr) binary.symbols.push_back({.name = stage.symbol});
    }
  }
  return binary;
}

}  // namespace

const Backend& backend() {
  static constexpr Backend kBackend{.name = "cuda",
                                    .form = CodeForm::module,
                                    .compiler = compiler_name,
                                    .serves = serves,
                                    .plan = plan,
                                    .generate = generate,
                                    .source = source};
  return kBackend;
}

}  // namespace blockjit::cuda
