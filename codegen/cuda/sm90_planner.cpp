#include <fmt/ranges.h>

#include <array>

#include "codegen/cuda/gemm_planner.hpp"
#include "codegen/cuda/sm90_cost.hpp"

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
/// The weights that each block asks for while the kernel before it is still running.
constexpr std::int64_t kPrefetchedBytes = 32 << 10;

// Names are kept in users' specs, so one must never change its meaning.
std::string name_of(const Sm90Tiling& tiling) {
  return fmt::format("{}-{}x{}{}{}", tiling.is_swapped ? "swap" : "tma", tiling.m, tiling.n,
                     tiling.splits == 1 ? "" : fmt::format("-k{}", tiling.splits),
                     tiling.tiles_in_pair == 1 ? "" : "-pair");
}

/// The macros of sm90a_wgmma.cuh. The operands after the sums are the tall one, which is a
/// descriptor or four registers, the wide one's descriptor, and whether to add to the sums.
void define_wgmma(const GemmSpec& spec, const Sm90Tiling& tiling, Constants& constants) {
  std::int64_t next = 0;
  const auto take = [&](std::int64_t count) {
    std::vector<std::string> places(count);
    for (std::string& place : places) place = fmt::format("%{}", next++);
    return fmt::format("{}", fmt::join(places, ", "));
  };
  const std::int64_t sums = tiling.wide() / 2;
  const std::string of_sums = take(sums);
  const std::string of_tall = tiling.loop == MainLoop::fp8 ? take(1) : "{" + take(4) + "}";
  const DType type = spec.a.element();
  constants.macro("WGMMA_OPERANDS",
                  fmt::format(R"("m64n{0}k{1}.f32.{2}.{2} {{{3}}}, {4}, {5}")", tiling.wide(),
                              32 / byte_size(type), to_string(type), of_sums, of_tall, take(2)));
  std::vector<std::string> operands(sums);
  for (std::int64_t i = 0; i < sums; ++i)
    operands[i] = fmt::format(R"("+f"(s[{}][{}]))", i / 4, i % 4);
  constants.macro("WGMMA_SUMS(s)", fmt::format("{}", fmt::join(operands, ", ")));
}

Stage launch_of(const GemmSpec& spec, const Sm90Tiling& tiling) {
  const GemmBoxes boxes{.a = {.row_items = bytes_of(spec.a.element(), spec.k),
                              .box_rows = tiling.m / tiling.tiles_in_pair,
                              .box_bytes = std::min<std::int64_t>(tiling.activation_bytes, 128)},
                        .b = {.row_items = bytes_of(spec.b.element(), spec.k),
                              .box_rows = tiling.n,
                              .box_bytes = tiling.weight_bytes},
                        .out = {.item_bytes = byte_size(spec.out),
                                .row_items = spec.n,
                                .box_rows = tiling.output == Output::transposed ? tiling.m : 16,
                                .box_bytes = tiling.box_bytes}};
  return {.symbol = "multiply",
          .threads = 32 * tiling.warps() + kLoaderThreads,
          .shared_bytes = static_cast<int>(tiling.shared_bytes),
          .blocks_per_sm = tiling.output == Output::cluster ? Stage::kBlockForEachTask : 1,
          .cluster_blocks = tiling.cluster_blocks(),
          .boxes = boxes};
}

std::vector<std::string_view> loop_templates(const GemmSpec& spec, MainLoop loop) {
  if (loop == MainLoop::fp4) return {"sm120a_main_loop_fp4"};
  if (loop == MainLoop::fp8) return {"sm90a_wgmma", "sm90a_scales", "sm90a_main_loop_fp8"};
  if (is_fp4(spec.b.element()))
    return {"sm90a_wgmma", "sm90a_decode_fp4", "sm90a_main_loop_weight_only"};
  return {"sm90a_wgmma", "sm90a_scales", "sm90a_decode_fp8", "sm90a_main_loop_weight_only"};
}

std::string description_of(const Sm90Tiling& tiling) {
  constexpr std::array kLoops{"wgmma", "wgmma on decoded weights", "block-scaled mma"};
  const char* cluster = tiling.output == Output::cluster ? " that a cluster adds" : "";
  if (tiling.tiles_in_pair > 1) cluster = ", two blocks sharing the activations";
  return fmt::format("TMA and {}{}, {} stages, K in {} part{}{}",
                     kLoops.at(static_cast<std::size_t>(tiling.loop)),
                     tiling.is_swapped ? " with the operands swapped" : "", tiling.stages,
                     tiling.splits, tiling.splits == 1 ? "" : "s", cluster);
}

Recipe sm90_recipe(const GemmSpec& spec, const TargetInfo& gpu, const Sm90Tiling& tiling) {
  constexpr std::array kOutputs{"sm90_epilogue_direct", "sm90_epilogue_staged",
                                "sm90_epilogue_transposed", "sm90_epilogue_cluster"};
  const bool uses_wgmma = tiling.loop != MainLoop::fp4;
  Recipe recipe = tensor_core_recipe(spec,
                                     {.tile_m = tiling.m,
                                      .tile_n = tiling.n,
                                      .step = tiling.step,
                                      .splits = tiling.splits,
                                      .tiles_in_pair = tiling.tiles_in_pair,
                                      .tiles_down = tiles_down(gpu, tiling),
                                      .rows_per_pass = kMostSplitRows},
                                     launch_of(spec, tiling));
  std::vector<std::string_view>& templates = recipe.templates;
  templates.insert(templates.end(), {"sm90_tma", "sm90_cluster", "sm90_tile"});
  std::ranges::copy(loop_templates(spec, tiling.loop), std::back_inserter(templates));
  templates.insert(templates.end(),
                   {kOutputs.at(static_cast<std::size_t>(tiling.output)), "sm90_gemm"});
  Constants& constants = recipe.constants;
  constants.integer("kSwapped", tiling.is_swapped ? 1 : 0);
  constants.integer("kWarpsDown", tiling.warps_down);
  constants.integer("kWarpsAcross", tiling.warps_across);
  constants.integer("kStages", tiling.stages);
  if (tiling.box_bytes != 0) {
    constants.integer("kBoxBytes", tiling.box_bytes);
    constants.integer("kStagedBands", tiling.staged_bands);
  }
  constants.integer("kClusterBlocks", tiling.cluster_blocks());
  constants.integer("kPrefetchedSteps",
                    uses_wgmma ? kPrefetchedBytes / (tiling.n * tiling.weight_bytes) : 0);
  // Three warpgroups start with 168 registers a thread, which two of `wgmma` can outgrow.
  constants.integer(
      "kMovesRegisters",
      uses_wgmma && tiling.warps() == 8 && tiling.accumulators_per_thread() > 32 ? 1 : 0);
  if (uses_wgmma) define_wgmma(spec, tiling, constants);

  recipe.variant.name = name_of(tiling);
  recipe.variant.description = description_of(tiling);
  return recipe;
}

struct Ranked {
  const Sm90Tiling* tiling;
  /// The sum of its cycles at the bucket's sizes, each over the best, in hundredths of a percent.
  std::int64_t score = 0;
};

/// The best comes first, and the next second.
std::vector<Ranked> rank(const GemmSpec& spec, const TargetInfo& gpu,
                         const std::vector<Sm90Tiling>& tilings, const Sizes& sizes) {
  std::vector<Ranked> ranked;
  for (const Sm90Tiling& tiling : tilings) {
    const bool is_allowed = (tiling.is_swapped || sizes.last_m > kAlwaysSwapped) &&
                            (tiling.splits == 1 || sizes.last_m <= kMostSplitRows);
    if (is_allowed) ranked.push_back({&tiling});
  }
  std::vector<std::int64_t> cycles(ranked.size());
  for (const std::int64_t m : sizes.judged) {
    std::ranges::transform(ranked, cycles.begin(), [&](const Ranked& one) {
      return sm90_cost(spec, gpu, *one.tiling, m).cycles;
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
  const Sm90Cost cost = sm90_cost(spec, gpu, *ranked[0].tiling, m);
  return fmt::format(
      "it is the cheapest of {} tilings by the cost model, and {} costs {}% more. At M={} it "
      "has {} task{} in {} wave{} on {} SMs, and is bound by {}",
      ranked.size(), name_of(*ranked[1].tiling), ranked[1].score * 100 / ranked[0].score - 100, m,
      cost.tasks, cost.tasks == 1 ? "" : "s", cost.waves, cost.waves == 1 ? "" : "s",
      gpu.nominal_sms, cost.bound);
}

}  // namespace

std::vector<Recipe> sm90_recipes(const GemmSpec& spec, Target target) {
  const TargetInfo& gpu = target_info(target);
  const std::vector<Sm90Tiling> tilings = sm90_tilings(spec, target);
  std::vector<Recipe> all;
  for (const Sizes& sizes : kBuckets) {
    const std::vector<Ranked> ranked = rank(spec, gpu, tilings, sizes);
    Recipe& recipe = all.emplace_back(sm90_recipe(spec, gpu, *ranked[0].tiling));
    recipe.last_m = sizes.last_m;
    recipe.reason = reason_for(spec, gpu, sizes, ranked);
  }
  // Any tiling may be pinned, so that a name outlives a change to the model.
  if (!spec.variant.empty()) {
    const auto pinned = std::ranges::find(tilings, spec.variant, name_of);
    if (pinned != tilings.end()) all.push_back(sm90_recipe(spec, gpu, *pinned));
  }
  return all;
}

}  // namespace blockjit::cuda
