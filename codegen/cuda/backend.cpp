#include "codegen/cuda/backend.hpp"

#include "codegen/any_spec.hpp"
#include "codegen/cuda/nvrtc.hpp"
#include "codegen/cuda/program_text.hpp"
#include "codegen/target_table.hpp"

namespace blockjit::cuda {
namespace {

std::vector<Recipe> recipes_of(const Spec& spec, Target target, Chip chip = {}) {
  if (spec.op() == Op::gemm) {
    const GemmSpec gemm = spec.gemm();
    if (has_epilogue(gemm)) return {epilogue_recipe(gemm, target)};
    return recipes(gemm, target, chip.sms == 0 ? target_info(target).nominal_sms : chip.sms);
  }
  const auto of_op = [&](const auto& fields) -> std::vector<Recipe> {
    if constexpr (requires { recipes(fields, target); }) return recipes(fields, target);
    return {};
  };
  return std::visit(of_op, fields_of(spec));
}

bool serves(const Spec& spec, Target target) {
  return is_cuda(target) && spec.op() != Op::user_template;
}

Plan plan(const Spec& spec, Target target, Chip chip) {
  Plan plan = plan_from(recipes_of(spec, target, chip), backend());
  if (plan.variants.size() > 1) plan.unaligned = plan.variants.size() - 1;
  return plan;
}

Recipe recipe_of(const Spec& spec, Target target, std::string_view variant) {
  Recipe recipe = recipe_named(recipes_of(with_choice(spec, {}, std::string(variant)), target),
                               spec.op(), variant);
  recipe.constants.integer("kLaunchesOverlap",
                           has_feature(target, Feature::dependent_launch) ? 1 : 0);
  return recipe;
}

std::string source(const Spec& spec, Target target, std::string_view variant) {
  return program_text(recipe_of(spec, target, variant));
}

Binary generate(const Spec& spec, Target target, std::string_view variant,
                const Toolchain& toolchain) {
  const Recipe recipe = recipe_of(spec, target, variant);
  Binary binary = compile(program_text(recipe), target, toolchain);
  // The driver finds a kernel by its name alone.
  for (const Route& route : recipe.variant.routes) {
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
