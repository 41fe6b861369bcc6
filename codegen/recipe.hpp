#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "codegen/any_spec.hpp"
#include "codegen/fail.hpp"
#include "codegen/plan.hpp"

/// What the back ends that compile templates share.
namespace blockjit {

/// A variant, and how to build it: its constants, and the templates that they specialize. LLVM
/// takes one template, and NVRTC several in a row.
template <typename Constants>
struct RecipeOf {
  Variant variant;
  /// The largest M for which it is the first choice.
  std::int64_t last_m = MRange{}.max;
  /// Why it is, for `inspect`.
  std::string reason;
  Constants constants;
  std::vector<std::string_view> templates;
};

/// Recipes come in order of M, and may repeat a variant. One that is not the first choice for any M
/// can still be timed, tuned and pinned.
template <typename Constants>
Plan plan_from(std::vector<RecipeOf<Constants>> recipes, const Backend& backend) {
  Plan plan;
  std::int64_t served = 0;
  for (RecipeOf<Constants>& recipe : recipes) {
    const std::size_t index =
        std::ranges::find(plan.variants, recipe.variant.name, &Variant::name) -
        plan.variants.begin();
    if (served < recipe.last_m) {
      plan.buckets.push_back(
          {.m = {served + 1, recipe.last_m}, .variant = index, .reason = std::move(recipe.reason)});
      served = recipe.last_m;
    }
    recipe.variant.backend = &backend;
    if (index == plan.variants.size()) plan.variants.push_back(std::move(recipe.variant));
  }
  return plan;
}

template <typename Constants>
RecipeOf<Constants> recipe_named(std::vector<RecipeOf<Constants>> recipes, Op op,
                                 std::string_view variant) {
  for (RecipeOf<Constants>& recipe : recipes) {
    if (recipe.variant.name == variant) return std::move(recipe);
  }
  fail(ErrorCode::invalid_spec, "{}: no variant {}", name_of(op), variant);
}

}  // namespace blockjit
