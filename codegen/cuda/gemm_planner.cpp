#include "codegen/cuda/gemm_planner.hpp"

#include "codegen/cuda/native_tiling.hpp"

namespace blockjit::cuda {

Recipe gemm_recipe(const GemmSpec& spec, int threads) {
  Recipe recipe;
  recipe.constants.integer("kN", spec.n);
  recipe.constants.integer("kK", spec.k);
  recipe.constants.format("A", spec.a, spec.k);
  recipe.constants.format("B", spec.b, spec.k);
  recipe.constants.type("kOut", spec.out);
  recipe.constants.type("kBias", spec.bias);
  recipe.constants.integer("kThreads", threads);
  recipe.templates = {"epilogue"};
  return recipe;
}

Recipe tensor_core_recipe(const GemmSpec& spec, const Tasks& tasks, Stage multiply) {
  const int threads = multiply.threads;
  const bool reduces_in_scratch = tasks.splits > 1 && multiply.cluster_blocks == 1;
  Recipe recipe = gemm_recipe(spec, threads);
  recipe.templates.emplace_back("tasks");
  recipe.constants.integer("kTileM", tasks.tile_m);
  recipe.constants.integer("kTileN", tasks.tile_n);
  recipe.constants.integer("kStep", tasks.step);
  recipe.constants.integer("kSplits", tasks.splits);
  recipe.constants.integer("kReducesInScratch", reduces_in_scratch ? 1 : 0);
  recipe.constants.integer("kTilesInPair", tasks.tiles_in_pair);
  recipe.constants.integer("kTilesDown", tasks.tiles_down);
  recipe.constants.integer("kSharedBytes", multiply.shared_bytes);

  multiply.rows_per_task = tasks.tile_m;
  multiply.tasks_across =
      round_up(ceil_div(spec.n, tasks.tile_n), tasks.tiles_in_pair) * tasks.splits;
  std::vector<Stage> launches{std::move(multiply)};
  if (tasks.splits > 1) recipe.variant.rows_per_pass = tasks.rows_per_pass;
  if (reduces_in_scratch) {
    launches.push_back(
        {.symbol = "reduce", .tasks_across = ceil_div(spec.n, threads), .threads = threads});
    recipe.variant.scratch_bytes_per_row = bytes_of(f32, tasks.splits * spec.n);
  }
  recipe.variant.routes = {{.name = "always", .stages = std::move(launches)}};
  return recipe;
}

// Beside native kernels the portable ones serve no M, but can still be timed, tuned and pinned.
std::vector<Recipe> recipes(const GemmSpec& spec, Target target) {
  const std::string obstacle = native_obstacle(spec, target);
  std::vector<Recipe> all = obstacle.empty() ? native_recipes(spec, target) : std::vector<Recipe>();
  for (Recipe& recipe : portable_recipes(spec, target)) {
    recipe.reason = obstacle;
    all.push_back(std::move(recipe));
  }
  return all;
}

}  // namespace blockjit::cuda
