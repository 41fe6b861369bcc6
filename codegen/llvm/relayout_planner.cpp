#include <fmt/format.h>

#include "codegen/llvm/recipe.hpp"
#include "templates/cpu/relayout_constants.hpp"

namespace blockjit::ir {

std::vector<Recipe> recipes(const RelayoutSpec& spec, Target /*target*/) {
  constexpr std::int64_t kTaskRows = cpu::kRelayoutTaskRows;
  constexpr std::int64_t kParallelScales = 1 << 15;
  const ScaleGrid grid(spec.out, 1, spec.k);
  const std::int64_t block_rows = std::min(spec.in.block_rows(), kMaxRows);

  Recipe recipe;
  recipe.templates = {"relayout"};
  recipe.constants = Constants::of(cpu::RelayoutConstants{.in = kernel_format(spec.in, spec.k),
                                                          .out = kernel_format(spec.out, spec.k)});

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
  recipe.variant.routes = {{.name = RouteName::always, .stages = stages}};
  return {recipe};
}

}  // namespace blockjit::ir
