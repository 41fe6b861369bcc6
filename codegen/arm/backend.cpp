#include "codegen/arm/backend.hpp"

#include "codegen/arm/planner.hpp"
#include "codegen/fast_formats.hpp"
#include "codegen/llvm/backend.hpp"
#include "codegen/target_table.hpp"

namespace blockjit::arm {
namespace {

ir::Program program_of(const Spec& spec, Target target, std::string_view variant) {
  const Recipe recipe =
      recipe_named(recipes(spec.gemm(), target, kFullestChip), spec.op(), variant);
  const GemmConstants& constants = recipe.constants;
  ir::Program program =
      ir::bind_template("arm_gemm", ir::Constants::of(constants), recipe.variant, target);
  program.has_register_arrays = true;
  // By default LLVM schedules for an in-order core: it loads early, and then spills. That order is
  // still the faster for `fmla`, as `./run bench-loops` shows.
  if (constants.multiplier != Multiplier::fmla) program.tuned_for = "neoverse-v2";
  // A plan lists such a variant only for a chip that has the instruction.
  if (constants.multiplier == Multiplier::sdot) program.chip_features = {"dotprod"};
  return program;
}

bool serves(const Spec& spec, Target target) {
  return spec.op() == Op::gemm && has_feature(target, Feature::neon) &&
         has_fast_formats(spec.gemm());
}

Plan plan(const Spec& spec, Target target, Chip chip) {
  return plan_from(recipes(spec.gemm(), target, chip), backend());
}

Binary generate(const Spec& spec, Target target, std::string_view variant,
                const Toolchain& /*toolchain*/) {
  return ir::compile(program_of(spec, target, variant), target);
}

std::string source(const Spec& spec, Target target, std::string_view variant) {
  return ir::specialized_ir(program_of(spec, target, variant));
}

}  // namespace

const Backend& backend() {
  static constexpr Backend kBackend{
      .name = "llvm",
      .form = CodeForm::object,
      .compiler = [](const Toolchain& /*toolchain*/) { return ir::compiler_name(); },
      .serves = serves,
      .plan = plan,
      .generate = generate,
      .source = source};
  return kBackend;
}

}  // namespace blockjit::arm
