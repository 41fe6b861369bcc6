#pragma once

#include "codegen/recipe.hpp"
#include "templates/arm/gemm_constants.hpp"

namespace blockjit::arm {

using Recipe = RecipeOf<GemmConstants>;

/// The variants of templates/arm/gemm.cpp for a spec that `has_fast_formats`, in order of M.
std::vector<Recipe> recipes(const GemmSpec& spec, Target target, Chip chip);

}  // namespace blockjit::arm
