#include "codegen/x86/planner.hpp"

#include <numeric>
#include <set>

#include "codegen/fail.hpp"
#include "codegen/target_table.hpp"
#include "codegen/x86/multiply.hpp"
#include "codegen/x86/prepare.hpp"
#include "codegen/x86/segment_sums.hpp"
#include "codegen/x86/tilings.hpp"

namespace blockjit::x86 {
namespace {

constexpr std::int64_t kRowsPerPass = 512;
/// The multiply-adds, and the activations to prepare, that make a second thread worth waking.
constexpr std::int64_t kParallelMultiplies = 1 << 17;
constexpr std::int64_t kParallelActivations = 1 << 14;

struct DecodeText {
  std::string_view name;
  std::string_view how;
};

DecodeText text_of(Decode decode) {
  constexpr std::array<DecodeText, 8> kTexts{{{"shift", "by shifts"},
                                              {"half", "through f16"},
                                              {"table", "through a table"},
                                              {"integer", "to integers"},
                                              {"dot", "to bf16, for dot products"},
                                              {"tile", "to bf16, for AMX"},
                                              {"vnni", "to integers, for VNNI"},
                                              {"plain", "by widening"}}};
  return kTexts.at(static_cast<std::size_t>(decode));
}

// Users pin variants by name in stored specs, so a name must never change its meaning.
std::string name_of(const Tiling& tiling, Isa isa) {
  return fmt::format("{}-{}x{}", text_of(tiling.decode).name, tiling.block_rows,
                     tiling.panels * tiling.vectors * isa.lanes());
}

struct StageRecipe {
  Stage launch;
  void (*emit)(Assembler&, const Geometry&);
};

/// A task's rows, columns and, if it has only a segment, its length of K.
std::string task_size(const Geometry& geometry) {
  const Tiling& tiling = geometry.tiling;
  const std::string tile = fmt::format("{}x{}", tiling.block_rows, geometry.map.task_cols);
  return tiling.splits_k ? fmt::format("{}x{}", tile, tiling.segment_chunks * kChunk) : tile;
}

std::vector<StageRecipe> stages_of(const Geometry& geometry) {
  const GemmSpec& spec = geometry.spec;
  const Tiling& tiling = geometry.tiling;
  std::string multiply = geometry.loop.lanes_along_k ? "multiply_rows" : "multiply_transposed";
  if (geometry.placement == RouteName::packed) multiply = "multiply_packed";
  const char* prepare = geometry.loop.reorders_along_k ? "prepare_for_rows" : "prepare";
  std::vector<StageRecipe> stages{
      {.launch = {.symbol = fmt::format("{}_{}", prepare, tiling.block_rows),
                  .rows_per_task = prepared_rows(geometry),
                  .parallel_from_rows = ceil_div(kParallelActivations, spec.k)},
       .emit = emit_prepare},
      {.launch = {.symbol = fmt::format("{}_{}", multiply, task_size(geometry)),
                  .rows_per_task = tiling.block_rows,
                  .tasks_across = geometry.map.tasks_across,
                  .parallel_from_rows = ceil_div(kParallelMultiplies, spec.n * spec.k),
                  .reads_weights = true},
       .emit = emit_multiply}};
  if (tiling.splits_k) {
    const std::string symbol = fmt::format("clear_counts_{}", geometry.map.block_cols);
    stages.insert(stages.begin(), {.launch = {.symbol = symbol, .rows_per_task = kMaxRows},
                                   .emit = emit_clear_counts});
  }
  return stages;
}

/// Calls `body(geometry, split)` for each route in turn: every placement of the coarsest split,
/// then of the next.
template <typename Body>
void each_route(const GemmSpec& spec, const Tiling& tiling, Isa isa, const Body& body) {
  for (const Split& split : splits_of(spec, tiling)) {
    for (const RouteName placement : kWeightRoutes) {
      body(Geometry{.spec = spec, .tiling = split.tiling, .placement = placement, .isa = isa},
           split);
    }
  }
}

Variant variant_of(const GemmSpec& spec, const Tiling& tiling, Isa isa) {
  const Geometry whole{.spec = spec, .tiling = tiling, .isa = isa};
  Variant variant{
      .name = name_of(tiling, isa),
      .description =
          fmt::format("{}x{} register tile, scaled every {} of K, decoded {}", tiling.rows,
                      whole.map.panel_cols, whole.loop.k_block, text_of(tiling.decode).how),
      .backend = &backend(),
      .routes = {},
      .rows_per_pass = kRowsPerPass,
      .scratch_bytes_per_row = std::int64_t{whole.prepared.chunks} * whole.prepared.row_bytes};
  each_route(spec, tiling, isa, [&](const Geometry& geometry, const Split& split) {
    Route route{.name = geometry.placement,
                .stages = {},
                .cost = split.cost,
                .splits_k = split.tiling.splits_k};
    for (const StageRecipe& stage : stages_of(geometry)) route.stages.push_back(stage.launch);
    if (std::ranges::count(variant.routes, route.name, &Route::name) != 0)
      route.split = task_size(geometry);
    if (route.splits_k)
      variant.split_k_scratch_bytes =
          std::max(variant.split_k_scratch_bytes, geometry.split_k.end());
    variant.routes.push_back(std::move(route));
    variant.scratch_row_multiple = std::lcm(variant.scratch_row_multiple, split.tiling.rows);
  });
  return variant;
}

Plan plan(const Spec& any, Target target, Chip chip) {
  const GemmSpec spec = any.gemm();
  const Isa isa = Isa::of(target);
  Plan plan;
  for (const Tiling& tiling : candidate_tilings(spec, isa, chip)) {
    plan.variants.push_back(variant_of(spec, tiling, isa));
    // Shifts turn subnormal codes into denormals, which only AMD multiplies at full speed.
    plan.variants.back().is_tunable = tiling.decode != Decode::shift || chip.is_amd;
  }

  for (const Tiling& tiling : chosen_tilings(spec, isa, chip)) {
    const auto variant = std::ranges::find(plan.variants, name_of(tiling, isa), &Variant::name);
    const std::int64_t first_m = plan.buckets.empty() ? 1 : plan.buckets.back().m.max + 1;
    plan.buckets.push_back({.m = {first_m, tiling.block_rows},
                            .variant = static_cast<std::size_t>(variant - plan.variants.begin())});
  }
  plan.buckets.back().m.max = MRange{}.max;
  return plan;
}

Binary generate(const Spec& any, Target target, std::string_view variant,
                const Toolchain& /*toolchain*/) {
  const Isa isa = Isa::of(target);
  const std::vector<Tiling> tilings = candidate_tilings(any.gemm(), isa, kFullestChip);
  const auto tiling =
      std::ranges::find(tilings, variant, [&](const Tiling& one) { return name_of(one, isa); });
  if (tiling == tilings.end()) fail(ErrorCode::invalid_spec, "gemm: no variant {}", variant);
  try {
    Assembler as(isa);
    std::set<std::string> emitted;
    each_route(any.gemm(), *tiling, isa, [&](const Geometry& geometry, const Split& /*split*/) {
      for (const StageRecipe& stage : stages_of(geometry)) {
        if (!emitted.insert(stage.launch.symbol).second) continue;
        as.stage(stage.launch.symbol, [&] { stage.emit(as, geometry); });
      }
    });
    return as.finish();
  } catch (const Xbyak::Error& error) {
    fail(ErrorCode::system, "xbyak could not generate {} of '{}': {}", variant, to_string(any),
         error.what());
  }
}

}  // namespace

const Backend& backend() {
  static constexpr Backend kBackend{
      .name = "x86",
      .form = CodeForm::image,
      .compiler = [](const Toolchain& /*toolchain*/) { return compiler_name(); },
      .serves = serves,
      .plan = plan,
      .generate = generate,
      .source = nullptr};
  return kBackend;
}

}  // namespace blockjit::x86
