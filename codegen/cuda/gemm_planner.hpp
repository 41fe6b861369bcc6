#pragma once

#include "codegen/cuda/recipe.hpp"

namespace blockjit::cuda {

/// The longest K that tensor cores may sum alone. They truncate after every 16 terms, so their
/// error grows in step with K, and past this it would near the documented 1e-3.
inline constexpr std::int64_t kLongestTensorCoreSum = 131072;

/// Whether the tensor-core templates have decoders for both operands. f32 would lose bits there.
/// Any other spec gets the general GEMM.
bool suits_tensor_cores(const GemmSpec& spec);

/// The constants that every GEMM has.
Recipe gemm_recipe(const GemmSpec& spec, int threads);

/// How a tensor-core GEMM divides its work: see gemm_tile_map.cuh.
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

/// The family for sm_80 and every later card, in order of M. The last takes views of any alignment.
std::vector<Recipe> sm80_recipes(const GemmSpec& spec, Target target);

/// The family for sm_90 and later, which loads by TMA, in order of M. There must be no
/// `sm90_obstacle`.
std::vector<Recipe> sm90_recipes(const GemmSpec& spec, Target target);

}  // namespace blockjit::cuda
