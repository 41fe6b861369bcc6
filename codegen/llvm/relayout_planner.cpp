#include <fmt/format.h>

#include "codegen/llvm/recipe.hpp"

namespace blockjit::ir {

std::vector<Recipe> recipes(const RelayoutSpec& spec, Target /*target*/) {
  // A whole swizzled tile, so that no two tasks write one cache line.
  constexpr std::int64_t kTaskRows = 128;
  constexpr std::int64_t kParallelScales = 1 << 15;
  const ScaleGrid grid(spec.out, 1, spec.k);
  const std::int64_t block_rows = std::min(spec.in.block_rows(), kMaxRows);

  Recipe recipe;
  recipe.templates = {"relayout"};
  recipe.constants.integer("k", spec.k);
  recipe.constants.format("in", spec.in, spec.k);
  recipe.constants.format("out", spec.out, spec.k);
  recipe.constants.integer("task_rows", kTaskRows);

  std::vector<Stage> stages;
  if (grid.swizzled()) {
    stages.push_back(
        {.symbol = "clear", .rows_per_task = kMaxRows, .parallel_from_rows = MRange{}.max});
  }
  stages.push_back({.symbol = "relayout",
                    .rows_per_task = kTaskRows * block_rows,
                    .parallel_from_rows = ceil_div(kParallelScales, grid.cols) * block_rows});
  recipe.variant.name = "tiled";
  recipe.variant.description = fmt::format("tasks of {}x{} scales", kTaskRows, grid.cols);
  recipe.variant.routes = {{.name = "always", .stages = stages}};
  return {recipe};
}

}  // namespace blockjit::ir
