#include <fmt/format.h>

#include <array>

#include "codegen/cuda/gemm_planner.hpp"
#include "codegen/cuda/m_ranges.hpp"
#include "codegen/cuda/sm100_tiling.hpp"
#include "codegen/cuda/sm90_cost.hpp"
#include "codegen/gpu_cycles.hpp"
#include "codegen/text.hpp"

namespace blockjit::cuda {
namespace {

constexpr std::int64_t kAnyM = MRange{}.max;

struct Tile {
  std::int64_t m;
  int tiles_in_pair;
  /// The largest M for which it is the first choice, or 0 if it is for none.
  std::int64_t last_m;
  /// The same for the rows of a group. Each range is a launch, so there are fewer.
  std::int64_t last_in_group;
  /// Where it may stand in for a tile that fits the card badly. Without this it must be pinned.
  std::optional<MRange> eligible_m;
};

// A pair halves what each SM loads of the activations, and loading is what limits a large tile.
// clang-format off
constexpr auto kTiles = std::to_array<Tile>({
    // m  in pair  last_m  in group  eligible_m
    {16,  1,       16,     16,       MRange{1, 64}},
    {32,  1,       32,     0,        MRange{17, kLastFittedM}},
    {64,  1,       64,     64,       MRange{33, kLastFittedM}},
    {128, 1,       0,      0,        MRange{65, kLastFittedM}},
    {128, 2,       128,    0,        MRange{65, kLastFittedM}},
    {256, 2,       kAnyM,  kAnyM,    MRange{129, kAnyM}},
    {64,  2,       0,      0,        std::nullopt},
    {256, 1,       0,      0,        std::nullopt},
});
// clang-format on

// Names are kept in users' specs, so one must never change its meaning.
std::string name_of(const Tile& tile) {
  return fmt::format("tmem-{}x{}{}", tile.m, Sm100Tiling::kN,
                     tile.tiles_in_pair == 1 ? "" : "-pair");
}

std::string description_of(const Sm100Tiling& tiling) {
  return fmt::format("TMA and {}, {} stages, {} of sums in tensor memory{}",
                     tiling.scales_sums() ? "tcgen05.mma" : "block-scaled tcgen05.mma",
                     tiling.stages, counted(tiling.sum_buffers, "tile"),
                     tiling.tiles_in_pair == 1 ? "" : ", two blocks multiplying together");
}

/// Its cycles are estimates from published rates. None has been fitted to a card.
TileGrid grid_of(const GemmSpec& spec, const TargetInfo& card, const Sm100Tiling& tiling) {
  // FP4 has twice the values in a step, and twice the rate.
  const std::int64_t multiplying =
      tiling.m * Sm100Tiling::kN * Sm100Tiling::kStepBytes / card.multiply_rate;
  const std::int64_t loading = tiling.stage_bytes * card.nominal_sms / card.l2_rate;
  return {.tile_m = tiling.m,
          .tile_n = Sm100Tiling::kN,
          .n = spec.n,
          .k = spec.k,
          .steps = ceil_div(spec.k, tiling.step),
          .tiles_in_pair = tiling.tiles_in_pair,
          .sms = card.nominal_sms,
          .step_cycles = std::max(multiplying, loading),
          .task_cycles = 2 * tiling.m};
}

/// The waves of a call, unless memory takes longer to deliver the weights.
std::int64_t cycles_of(const GemmSpec& spec, const TargetInfo& card, const TileGrid& grid,
                       std::int64_t m) {
  const TileShares shares = grid.shares(m);
  const auto waves = [&](std::int64_t tasks, std::int64_t steps) {
    return ceil_div(tasks, grid.usable_sms()) * (steps * grid.step_cycles + grid.task_cycles);
  };
  const std::int64_t working =
      waves(shares.whole_tiles, grid.steps) +
      waves(shares.split_tiles * shares.parts, ceil_div(grid.steps, shares.parts));
  const std::int64_t streaming = bytes_of(spec.b.element(), spec.n * spec.k) / card.memory_rate;
  return kLaunchCycles + kLoadLatency + std::max(working, streaming) +
         grid.summing_cycles(m, shares);
}

Stage launch_of(const GemmSpec& spec, const Sm100Tiling& tiling) {
  constexpr int kOtherWarps = 4;
  const auto codes = [&](std::int64_t rows) {
    return Boxes{.row_items = bytes_of(spec.b.element(), spec.k),
                 .box_rows = rows,
                 .box_bytes = Sm100Tiling::kStepBytes};
  };
  return {.symbol = "multiply",
          .threads = 32 * (tiling.reading_warps() + kOtherWarps),
          .shared_bytes = static_cast<int>(tiling.shared_bytes),
          .blocks_per_sm = 1,
          .cluster_blocks = tiling.tiles_in_pair,
          .boxes = GemmBoxes{.a = codes(tiling.m / tiling.tiles_in_pair),
                             .b = codes(Sm100Tiling::kN),
                             .out = {.item_bytes = byte_size(spec.out), .row_items = spec.n}}};
}

/// What each reading thread takes from the other warps. Scaling sums needs the most, and then the
/// warps that load scales need few.
int moved_registers(const Sm100Tiling& tiling) {
  if (tiling.scales_sums()) return tiling.m > 64 ? 64 : 0;
  return tiling.m > 128 ? 16 : 0;
}

std::vector<std::string_view> scale_templates(Scaling scaling) {
  if (scaling == Scaling::sums) return {"sm90_scales", "sm100a_scales_sums"};
  if (scaling == Scaling::repeated) return {"sm100a_scale_atoms", "sm100a_scales_repeated"};
  return {"sm100a_scale_atoms", "sm90_scale_words", "sm100a_scales_hardware"};
}

void add_templates(const Sm100Tiling& tiling, std::vector<std::string_view>& all) {
  all.insert(all.end(),
             {"sm90_tma", "sm90_cluster", "sm90_tile", "sm100a_tensor_memory", "sm100a_mma"});
  std::ranges::copy(scale_templates(tiling.scaling), std::back_inserter(all));
  all.insert(all.end(), {"sm100a_epilogue", "sm90_epilogue_parts", "sm90_ring", "sm100a_sums"});
  all.emplace_back(tiling.scales_sums() ? "sm100a_main_loop_fp8" : "sm100a_main_loop_block_scaled");
  all.emplace_back("sm100a_gemm");
}

Recipe sm100_recipe(const GemmSpec& spec, Target target, const TargetInfo& card, const Tile& tile) {
  // A wave then reads about 2048 rows of each operand.
  const std::int64_t tiles_down = tile.m > 128 ? 8 : 16;
  const Sm100Tiling tiling = sm100_tiling(spec, target, tile.m, tile.tiles_in_pair);
  Recipe recipe = tensor_core_recipe(spec, grid_of(spec, card, tiling), tiling.step, tiles_down,
                                     launch_of(spec, tiling));
  add_templates(tiling, recipe.templates);
  Constants& constants = recipe.constants;
  constants.integer("kUsesTensorMemory", 1);
  constants.integer("kSwapped", 1);
  constants.integer("kWarpsDown", 4);
  constants.integer("kWarpsAcross", tiling.warps_across());
  constants.integer("kStages", tiling.stages);
  constants.integer("kSumBuffers", tiling.sum_buffers);
  constants.integer("kTensorColumns", tiling.tensor_columns);
  constants.integer("kClusterBlocks", tiling.tiles_in_pair);
  constants.macro("CTA_GROUP", fmt::format(R"(".cta_group::{}")", tiling.tiles_in_pair));
  // Each block asks for these steps of weights while the kernel before it is still running.
  constants.integer("kPrefetchedSteps", 4);
  constants.integer("kMovedRegisters", moved_registers(tiling));

  recipe.last_m = 0;
  recipe.variant.name = name_of(tile);
  recipe.variant.description = description_of(tiling);
  if (!spec.groups) recipe.variant.eligible_m = tile.eligible_m;
  return recipe;
}

}  // namespace

std::vector<Recipe> sm100_recipes(const GemmSpec& spec, Target target, int sms) {
  const TargetInfo card = card_with(target, sms);
  std::vector<Recipe> listed;
  std::vector<Recipe> coarse;
  for (const Tile& tile : kTiles) {
    if (!tile.eligible_m && spec.variant != name_of(tile)) continue;
    Recipe& recipe =
        coarse.emplace_back(listed.emplace_back(sm100_recipe(spec, target, card, tile)));
    recipe.last_m = spec.groups ? tile.last_in_group : tile.last_m;
    recipe.reason = tile.last_m == kAnyM
                        ? "it is the largest tile, and loads the least for each product"
                        : "it is the smallest tile that holds every row";
  }
  const auto cycles = [&](const Recipe& recipe, std::int64_t m) {
    return cycles_of(spec, card, recipe.variant.tiles.value(),
                     m);  // NOLINT(bugprone-unchecked-optional-access)
  };
  std::vector<Recipe> all = spec.groups ? coarse : fitted_to_card(coarse, cycles);
  std::ranges::move(listed, std::back_inserter(all));
  return all;
}

}  // namespace blockjit::cuda
