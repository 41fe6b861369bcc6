// Plans templates/cpu/epilogue.cpp, which is all the code that a composite spec has of its own.

#include <fmt/format.h>

#include "codegen/gate_rule.hpp"
#include "codegen/llvm/recipe.hpp"
#include "templates/cpu/epilogue_constants.hpp"

namespace blockjit::ir {
namespace {

/// The elements that make a second thread worth waking.
constexpr std::int64_t kParallelElements = 1 << 14;

cpu::EpilogueConstants gate_constants(const GemmSpec& spec) {
  cpu::EpilogueConstants constants;
  constants.gated_cols = out_cols(spec);
  constants.gated = encoding_of(spec.out);
  constants.gate = gate_rule_of(spec);
  return constants;
}

Stage for_each_row(const char* symbol, std::int64_t cols) {
  return {.symbol = symbol, .parallel_from_rows = ceil_div(kParallelElements, cols)};
}

Recipe recipe_of(const GemmSpec& gated, const cpu::EpilogueConstants& constants) {
  Recipe recipe;
  recipe.constants = Constants::of(constants);
  recipe.templates = {"epilogue"};
  recipe.variant.name = "epilogue";
  recipe.variant.description =
      fmt::format("the {} gate", value_names(gated.gate).at(static_cast<std::size_t>(gated.gate)));
  recipe.variant.rows_per_pass = kCompositePassRows;
  recipe.variant.routes = {{.stages = {for_each_row("gate", out_cols(gated))}}};
  return recipe;
}

}  // namespace

std::vector<Recipe> epilogue_recipes(const GemmSpec& spec) {
  if (spec.gate == Gate::none) return {};
  return {recipe_of(spec, gate_constants(spec))};
}

std::vector<Recipe> recipes(const ExpertsSpec& spec, Target /*target*/) {
  const GemmSpec gate_up = gate_up_of(spec);
  cpu::EpilogueConstants constants = gate_constants(gate_up);
  constants.hidden = spec.hidden;
  constants.out = encoding_of(spec.out);
  Recipe recipe = recipe_of(gate_up, constants);
  recipe.variant.description += ", and each token's weighted sum";
  recipe.variant.routes.front().stages.push_back(for_each_row("combine", spec.hidden));
  return {recipe};
}

}  // namespace blockjit::ir
