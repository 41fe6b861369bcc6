#include <fmt/format.h>

#include "codegen/cuda/gemm_planner.hpp"
#include "codegen/target_table.hpp"

namespace blockjit::cuda {
namespace {

/// Fixed by the templates.
constexpr std::int64_t kStep = 128;
constexpr std::int64_t kSlab = 32;

/// A part of K shorter than this spends more on its pipeline's start and its sums than it saves.
constexpr std::int64_t kLeastStepsPerSplit = 4;
constexpr std::int64_t kMostSplits = 16;

struct Tiling {
  std::int64_t m;
  std::int64_t n;
  int warps_m;
  int most_stages;
  /// The tasks for each SM that splitting K aims at. 0 never splits.
  int tasks_per_sm;
  std::int64_t last_m;

  [[nodiscard]] int threads() const { return 128 * warps_m; }
};

constexpr Tiling kStreaming{
    .m = 16, .n = 64, .warps_m = 1, .most_stages = 4, .tasks_per_sm = 3, .last_m = 16};
/// The same bytes of weights for each step's fixed costs.
constexpr Tiling kStreamingFp4{
    .m = 16, .n = 128, .warps_m = 1, .most_stages = 4, .tasks_per_sm = 3, .last_m = 16};
constexpr Tiling kMiddle{
    .m = 64, .n = 128, .warps_m = 2, .most_stages = 3, .tasks_per_sm = 1, .last_m = 64};
constexpr Tiling kNarrow{
    .m = 64, .n = 128, .warps_m = 2, .most_stages = 3, .tasks_per_sm = 0, .last_m = MRange{}.max};
constexpr Tiling kWide{
    .m = 128, .n = 128, .warps_m = 2, .most_stages = 4, .tasks_per_sm = 0, .last_m = MRange{}.max};

/// NVFP4's scales are applied to its elements, and not to sums.
std::int64_t mma_k_block(const GemmSpec& spec) {
  std::vector formats{spec.a, spec.b};
  std::erase_if(formats, has_global_scale);
  return k_block_of(formats, spec.k, kStep);
}

/// The size of a `Stage` in sm80_main_loop.cuh, which checks it.
std::int64_t mma_stage_bytes(const GemmSpec& spec, const Tiling& tiling) {
  const auto tile_bytes = [&](const Format& format, std::int64_t rows) {
    const std::int64_t scales = kStep / (has_global_scale(format) ? 16 : mma_k_block(spec));
    return bytes_of(format.element(), rows * kStep) +
           bytes_of(f32, format.scaled() ? scales * (rows + 8) : 4);
  };
  return tile_bytes(spec.a, tiling.m) + tile_bytes(spec.b, tiling.n);
}

std::int64_t stages_of(const GemmSpec& spec, const Tiling& tiling, const TargetInfo& gpu) {
  // Blocks that stream the weights are small, and two must share an SM, which keeps 1 KiB for each.
  constexpr int kReserved = 1024;
  const int residents = tiling.tasks_per_sm > 1 ? 2 : 1;
  const int budget = (gpu.shared_bytes + kReserved) / residents - kReserved;
  return std::min<std::int64_t>(budget / mma_stage_bytes(spec, tiling), tiling.most_stages);
}

/// By the target's nominal SM count, so that every card of a target gives the same bits.
std::int64_t splits_of(const GemmSpec& spec, const Tiling& tiling, const TargetInfo& gpu) {
  const std::int64_t steps = ceil_div(spec.k, kStep);
  const std::int64_t wanted =
      std::int64_t{tiling.tasks_per_sm} * gpu.nominal_sms / ceil_div(spec.n, tiling.n);
  const std::int64_t splits =
      std::max<std::int64_t>(std::min({wanted, steps / kLeastStepsPerSplit, kMostSplits}), 1);
  return ceil_div(steps, ceil_div(steps, splits));
}

DType math_of(const GemmSpec& spec, Target target) {
  if (!spec.a.scaled()) return spec.a.element();
  const bool both_fp8 = spec.a.element() == e4m3 && spec.b.element() == e4m3;
  return both_fp8 && has_feature(target, Feature::fp8_mma) ? e4m3 : f16;
}

Recipe mma_recipe(const GemmSpec& spec, Target target, const Tiling& tiling) {
  const TargetInfo& gpu = target_info(target);
  const std::int64_t stages = stages_of(spec, tiling, gpu);
  const std::int64_t splits = splits_of(spec, tiling, gpu);
  const std::int64_t shared_bytes = stages * mma_stage_bytes(spec, tiling);

  Recipe recipe = tensor_core_recipe(spec,
                                     {.tile_m = tiling.m,
                                      .tile_n = tiling.n,
                                      .step = kStep,
                                      .splits = splits,
                                      .tiles_down = 8,
                                      .rows_per_pass = tiling.m},
                                     {.symbol = "multiply",
                                      .threads = tiling.threads(),
                                      .shared_bytes = static_cast<int>(shared_bytes)});
  recipe.last_m = tiling.last_m;
  recipe.templates.insert(recipe.templates.end(), {"sm80_stage", "sm80_main_loop", "sm80_gemm"});
  Constants& constants = recipe.constants;
  constants.type("kMath", math_of(spec, target));
  constants.integer("kKBlock", mma_k_block(spec));
  constants.integer("kIsLong", spec.k > kLongestTensorCoreSum ? 1 : 0);
  constants.integer("kWarpsM", tiling.warps_m);
  constants.integer("kStages", stages);

  Variant& variant = recipe.variant;
  // Names are kept in users' specs, so one must never change its meaning.
  variant.name =
      fmt::format("{}-{}x{}", tiling.tasks_per_sm > 0 ? "split" : "mma", tiling.m, tiling.n);
  variant.description =
      fmt::format("{} tensor cores, {} stages, K in {} part{}", to_string(math_of(spec, target)),
                  stages, splits, splits == 1 ? "" : "s");
  return recipe;
}

Recipe general_recipe(const GemmSpec& spec) {
  constexpr int kThreads = 256;
  const std::int64_t k_block = k_block_of({spec.a, spec.b}, spec.k, kSlab);
  Recipe recipe = gemm_recipe(spec, kThreads);
  recipe.templates.emplace_back("general_gemm");
  recipe.constants.integer("kKBlock", k_block);
  recipe.variant.name = "general-32x64";
  recipe.variant.description =
      fmt::format("the general GEMM on CUDA cores, scaled every {} of K", k_block);
  const Stage multiply{.symbol = "multiply",
                       .rows_per_task = 32,
                       .tasks_across = ceil_div(spec.n, 64),
                       .threads = kThreads};
  recipe.variant.routes = {{.name = RouteName::always, .stages = {multiply}}};
  return recipe;
}

}  // namespace

std::vector<Recipe> sm80_recipes(const GemmSpec& spec, Target target) {
  if (!suits_tensor_cores(spec) || mma_k_block(spec) < kSlab) return {general_recipe(spec)};
  const bool fits_wide = stages_of(spec, kWide, target_info(target)) >= 3;
  return {mma_recipe(spec, target, is_fp4(spec.b.element()) ? kStreamingFp4 : kStreaming),
          mma_recipe(spec, target, kMiddle), mma_recipe(spec, target, fits_wide ? kWide : kNarrow),
          general_recipe(spec)};
}

}  // namespace blockjit::cuda
