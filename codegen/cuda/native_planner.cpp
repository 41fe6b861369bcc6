#include <fmt/ranges.h>

#include <array>

#include "codegen/cuda/gemm_planner.hpp"
#include "codegen/cuda/native_cost.hpp"

namespace blockjit::cuda {
namespace {

/// A bucket of M, and the two sizes by which its tiling is chosen. There are 8, which bounds the
/// variants of a handle.
struct Sizes {
  std::int64_t last_m;
  std::array<std::int64_t, 2> judged;
};

constexpr std::array kBuckets{Sizes{16, {1, 16}},        Sizes{32, {24, 32}},
                              Sizes{64, {48, 64}},       Sizes{128, {96, 128}},
                              Sizes{256, {192, 256}},    Sizes{768, {512, 768}},
                              Sizes{2048, {1024, 2048}}, Sizes{MRange{}.max, {4096, 8192}}};

/// Up to here the weights must be the tall operand, or most of each product would be padding.
constexpr std::int64_t kAlwaysSwapped = 32;
constexpr int kLoaderThreads = 128;

// Names are kept in users' specs, so one must never change its meaning.
std::string name_of(const NativeTiling& tiling) {
  return fmt::format("{}-{}x{}{}", tiling.is_swapped ? "swap" : "tma", tiling.m, tiling.n,
                     tiling.splits == 1 ? "" : fmt::format("-k{}", tiling.splits));
}

void define_wgmma(std::int64_t wide, Constants& constants) {
  const std::int64_t sums = wide / 2;
  std::vector<std::string> places;
  std::vector<std::string> operands;
  for (std::int64_t i = 0; i < sums; ++i) {
    places.push_back(fmt::format("%{}", i));
    operands.push_back(fmt::format(R"("+f"(s[{}]))", i));
  }
  constants.macro("WGMMA_OPERANDS",
                  fmt::format(R"("m64n{}k32.f32.e4m3.e4m3 {{{}}}, %{}, %{}, %{}")", wide,
                              fmt::join(places, ","), sums, sums + 1, sums + 2));
  constants.macro("WGMMA_SUMS(s)", fmt::format("{}", fmt::join(operands, ", ")));
}

Stage launch_of(const GemmSpec& spec, const NativeTiling& tiling) {
  const auto codes = [&](std::int64_t box_rows) {
    return Boxes{.item_bytes = 1,
                 .row_items = bytes_of(spec.a.element(), spec.k),
                 .box_rows = box_rows,
                 .box_bytes = tiling.step_bytes};
  };
  return {.symbol = "multiply",
          .threads = 32 * tiling.warps() + kLoaderThreads,
          .shared_bytes = static_cast<int>(tiling.shared_bytes),
          .blocks_per_sm = 1,
          .boxes = GemmBoxes{.a = codes(tiling.m),
                             .b = codes(tiling.n),
                             .out = {.item_bytes = byte_size(spec.out),
                                     .row_items = spec.n,
                                     .box_rows = 16,
                                     .box_bytes = tiling.box_bytes}}};
}

Recipe native_recipe(const GemmSpec& spec, const TargetInfo& gpu, const NativeTiling& tiling) {
  const bool is_fp8 = spec.b.element() == e4m3;
  Recipe recipe = tensor_core_recipe(spec,
                                     {.tile_m = tiling.m,
                                      .tile_n = tiling.n,
                                      .step = tiling.step,
                                      .splits = tiling.splits,
                                      .tiles_down = tiles_down(gpu, tiling),
                                      .rows_per_pass = kMostSplitRows},
                                     launch_of(spec, tiling));
  recipe.templates.insert(
      recipe.templates.end(),
      {"tma", "native_tile", is_fp8 ? "native_fp8" : "native_fp4", "native_output", "native_gemm"});
  Constants& constants = recipe.constants;
  constants.integer("kSwapped", tiling.is_swapped ? 1 : 0);
  constants.integer("kWarpsDown", tiling.warps_down);
  constants.integer("kWarpsAcross", tiling.warps_across);
  constants.integer("kStages", tiling.stages);
  constants.integer("kBoxBytes", tiling.box_bytes);
  // Three warpgroups start with 168 registers a thread, which two of `wgmma` can outgrow.
  constants.integer("kMovesRegisters", is_fp8 && tiling.warps() == 8 ? 1 : 0);
  if (is_fp8) define_wgmma(tiling.wide(), constants);

  recipe.variant.name = name_of(tiling);
  recipe.variant.description =
      fmt::format("TMA and {}{}, {} stages, K in {} part{}", is_fp8 ? "wgmma" : "block-scaled mma",
                  tiling.is_swapped ? " with the operands swapped" : "", tiling.stages,
                  tiling.splits, tiling.splits == 1 ? "" : "s");
  return recipe;
}

struct Ranked {
  const NativeTiling* tiling;
  /// The sum of its cycles at the bucket's sizes, each over the best, in hundredths of a percent.
  std::int64_t score = 0;
};

/// The best comes first, and the next second.
std::vector<Ranked> rank(const GemmSpec& spec, const TargetInfo& gpu,
                         const std::vector<NativeTiling>& tilings, const Sizes& sizes) {
  std::vector<Ranked> ranked;
  for (const NativeTiling& tiling : tilings) {
    const bool is_allowed = (tiling.is_swapped || sizes.last_m > kAlwaysSwapped) &&
                            (tiling.splits == 1 || sizes.last_m <= kMostSplitRows);
    if (is_allowed) ranked.push_back({&tiling});
  }
  std::vector<std::int64_t> cycles(ranked.size());
  for (const std::int64_t m : sizes.judged) {
    std::ranges::transform(ranked, cycles.begin(), [&](const Ranked& one) {
      return native_cost(spec, gpu, *one.tiling, m).cycles;
    });
    const std::int64_t best = std::ranges::min(cycles);
    // Only a matrix that fits no card is this slow, but its product must not overflow.
    const std::int64_t unit = 1 + (best >> 32);
    for (std::size_t i = 0; i < ranked.size(); ++i)
      ranked[i].score += cycles[i] / unit * 10000 / (best / unit);
  }
  std::ranges::partial_sort(ranked, ranked.begin() + 2, {},
                            [](const Ranked& one) { return std::pair(one.score, one.tiling); });
  return ranked;
}

std::string reason_for(const GemmSpec& spec, const TargetInfo& gpu, const Sizes& sizes,
                       const std::vector<Ranked>& ranked) {
  const std::int64_t m = sizes.judged.back();
  const NativeCost cost = native_cost(spec, gpu, *ranked[0].tiling, m);
  return fmt::format(
      "it is the cheapest of {} tilings by the cost model, and {} costs {}% more. At M={} it "
      "has {} task{} in {} wave{} on {} SMs, and is bound by {}",
      ranked.size(), name_of(*ranked[1].tiling), ranked[1].score * 100 / ranked[0].score - 100, m,
      cost.tasks, cost.tasks == 1 ? "" : "s", cost.waves, cost.waves == 1 ? "" : "s",
      gpu.nominal_sms, cost.bound);
}

}  // namespace

std::vector<Recipe> native_recipes(const GemmSpec& spec, Target target) {
  const TargetInfo& gpu = target_info(target);
  const std::vector<NativeTiling> tilings = native_tilings(spec, target);
  std::vector<Recipe> all;
  for (const Sizes& sizes : kBuckets) {
    const std::vector<Ranked> ranked = rank(spec, gpu, tilings, sizes);
    Recipe& recipe = all.emplace_back(native_recipe(spec, gpu, *ranked[0].tiling));
    recipe.last_m = sizes.last_m;
    recipe.reason = reason_for(spec, gpu, sizes, ranked);
  }
  // Any tiling may be pinned, so that a name outlives a change to the model.
  if (!spec.variant.empty()) {
    const auto pinned = std::ranges::find(tilings, spec.variant, name_of);
    if (pinned != tilings.end()) all.push_back(native_recipe(spec, gpu, *pinned));
  }
  return all;
}

}  // namespace blockjit::cuda
