#pragma once

#include "codegen/cuda/recipe.hpp"

namespace blockjit::cuda {

/// The longest K that tensor cores may sum alone. They truncate after every 16 terms, so their
/// error grows in step with K, and past this it would near the documented 1e-3.
inline constexpr std::int64_t kLongestTensorCoreSum = 131072;

/// The constants that every GEMM has.
Recipe gemm_recipe(const GemmSpec& spec, int threads);

/// How a tensor-core GEMM divides its work: see tasks.cuh.
struct Tasks {
  std::int64_t tile_m;
  std::int64_t tile_n;
  std::int64_t step;
  std::int64_t splits;
  int tiles_in_pair = 1;
  std::int64_t tiles_down;
  /// If K is split, this bounds the scratch and the grid.
  std::int64_t rows_per_pass;
};

/// Such a GEMM's constants, its first templates and its launches. `multiply` gives the thread
/// block.
Recipe tensor_core_recipe(const GemmSpec& spec, const Tasks& tasks, Stage multiply);

/// The kernels that every target runs, in order of M. The last takes views of any alignment.
std::vector<Recipe> portable_recipes(const GemmSpec& spec, Target target);

/// The kernels on a target's own instructions, in order of M. There must be no `native_obstacle`.
std::vector<Recipe> native_recipes(const GemmSpec& spec, Target target);

}  // namespace blockjit::cuda
