#pragma once

#include <functional>

#include "codegen/cuda/recipe.hpp"

namespace blockjit::cuda {

/// Past this M there are so many waves that the last one hardly matters.
inline constexpr std::int64_t kLastFittedM = 4096;

/// Estimates a call of a recipe at an M, in cycles.
using Estimate = std::function<std::int64_t(const Recipe&, std::int64_t m)>;

/// Takes tensor-core GEMMs in order of M, each with a wide range, and returns them with finer ones.
///
/// One tiling fits a card well at some M and badly at the next. So wherever a range's own recipe
/// would leave too many SMs idle, or is clearly slower by `cycles`, another that is eligible there
/// takes its place. With no `cycles`, only the first counts, and the largest tiles are preferred.
std::vector<Recipe> fitted_to_card(const std::vector<Recipe>& coarse, const Estimate& cycles = {});

}  // namespace blockjit::cuda
