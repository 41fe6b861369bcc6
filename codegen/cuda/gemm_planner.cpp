#include "codegen/cuda/gemm_planner.hpp"

#include "codegen/cuda/sm90_tiling.hpp"

namespace blockjit::cuda {

bool suits_tensor_cores(const GemmSpec& spec) {
  const auto is_decoded = [](DType type) { return type == e4m3 || type == e2m1; };
  const DType a = spec.a.element();
  return is_decoded(spec.b.element()) && (is_decoded(a) || a == f16 || a == bf16);
}

Recipe gemm_recipe(const GemmSpec& spec, int threads) {
  Recipe recipe;
  recipe.constants.integer("kN", spec.n);
  recipe.constants.integer("kK", spec.k);
  recipe.constants.format("A", spec.a, spec.k);
  recipe.constants.format("B", spec.b, spec.k);
  recipe.constants.type("kOut", spec.out);
  recipe.constants.type("kBias", spec.bias);
  recipe.constants.integer("kThreads", threads);
  recipe.templates = {"gemm_rows", "gemm_epilogue"};
  return recipe;
}

Recipe tensor_core_recipe(const GemmSpec& spec, const Tasks& tasks, Stage multiply) {
  const int threads = multiply.threads;
  const bool reduces_in_scratch = tasks.splits > 1 && multiply.cluster_blocks == 1;
  Recipe recipe = gemm_recipe(spec, threads);
  recipe.templates.insert(recipe.templates.end(), {"gemm_tile_map", "gemm_split_k"});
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
  recipe.variant.routes = {{.name = RouteName::always, .stages = std::move(launches)}};
  return recipe;
}

// Beside the sm_90 family, the sm_80 one serves no M, but can still be timed, tuned and pinned.
std::vector<Recipe> recipes(const GemmSpec& spec, Target target) {
  const std::string obstacle = sm90_obstacle(spec, target);
  std::vector<Recipe> all = obstacle.empty() ? sm90_recipes(spec, target) : std::vector<Recipe>();
  for (Recipe& recipe : sm80_recipes(spec, target)) {
    recipe.reason = obstacle;
    all.push_back(std::move(recipe));
  }
  return all;
}

}  // namespace blockjit::cuda
