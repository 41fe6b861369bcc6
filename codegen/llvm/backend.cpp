#include "codegen/llvm/backend.hpp"

#include "codegen/any_spec.hpp"
#include "codegen/target_table.hpp"
#include "codegen/templates.hpp"

namespace blockjit::ir {
namespace {

std::vector<Recipe> recipes_of(const Spec& spec, Target target) {
  const auto of_op = [&](const auto& fields) -> std::vector<Recipe> {
    if constexpr (requires { recipes(fields, target); }) return recipes(fields, target);
    return {};
  };
  return std::visit(of_op, fields_of(spec));
}

Program program_of(const Spec& spec, Target target, std::string_view variant) {
  const Recipe recipe = recipe_named(recipes_of(spec, target), spec.op(), variant);
  return bind_template(recipe.templates.front(), recipe.constants, recipe.variant, target);
}

bool serves(const Spec& spec, Target target) {
  return !is_cuda(target) && spec.op() != Op::user_template;
}

Plan plan(const Spec& spec, Target target, Chip /*chip*/) {
  return plan_from(recipes_of(spec, target), backend());
}

Binary generate(const Spec& spec, Target target, std::string_view variant,
                const Toolchain& /*toolchain*/) {
  return compile(program_of(spec, target, variant), target);
}

std::string source(const Spec& spec, Target target, std::string_view variant) {
  return specialized_ir(program_of(spec, target, variant));
}

}  // namespace

Program bind_template(std::string_view name, const Constants& constants, const Variant& variant,
                      Target target) {
  const cpu::TargetConstants of_target{.has_f16_conversions = converts_f16(target)};
  Program program{
      .bitcode = embedded_template(
          fmt::format("{}/{}.bc", name_of(target_info(target).architecture), name)),
      .constants = {{"constants", constants.bytes}, {"target", Constants::of(of_target).bytes}},
      .stages = {}};
  for (const Route& route : variant.routes) {
    for (const Stage& stage : route.stages) program.stages.insert(stage.symbol);
  }
  return program;
}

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
