// Plans the general GEMM of templates/llvm/gemm.ll.

#include <fmt/format.h>

#include <numeric>

#include "codegen/llvm/recipe.hpp"
#include "codegen/packed_layout.hpp"
#include "codegen/target_table.hpp"

namespace blockjit::ir {
namespace {

/// Fixed by the templates.
constexpr std::int64_t kTileSums = 8;
constexpr std::int64_t kTaskCols = 16;
constexpr std::int64_t kUnit = 32;
constexpr std::int64_t kShortestGranule = 16;

constexpr std::int64_t kLongestGranule = 128;
constexpr std::int64_t kRowsPerPass = 256;
constexpr std::int64_t kParallelMultiplies = 1 << 16;
constexpr std::int64_t kParallelActivations = 1 << 14;

struct Shape {
  std::int64_t tile_rows;
  std::int64_t task_rows;
  std::int64_t last_m;
};
constexpr std::array kShapes{Shape{.tile_rows = 1, .task_rows = 1, .last_m = 1},
                             Shape{.tile_rows = 2, .task_rows = 6, .last_m = 6},
                             Shape{.tile_rows = 4, .task_rows = 32, .last_m = MRange{}.max}};

/// The longest runs of K in which neither operand changes its scale, or 1 if they are too short.
std::int64_t granule_of(const GemmSpec& spec) {
  std::int64_t granule = kLongestGranule;
  for (const Format& format : {spec.a, spec.b}) {
    if (format.block_cols() < spec.k) granule = std::gcd(granule, format.block_cols());
  }
  return granule < kShortestGranule ? 1 : granule;
}

std::string floats(std::int64_t count) { return fmt::format("[{} x float]", count); }

Recipe recipe_of(const GemmSpec& spec, Target target, const Shape& shape) {
  const std::int64_t lanes = has_feature(target, "avx2") ? 8 : 4;
  const PackedLayout packed = PackedLayout::of(spec, target);
  const std::int64_t granule = granule_of(spec);
  const bool is_one_row = shape.task_rows == 1 && granule >= kUnit;
  // Decoded weights must fit the L1 cache, with a scale each if blocks are odd. One row keeps none.
  std::int64_t chunk = granule == 1 ? 128 : 256;
  if (is_one_row) chunk = 512;
  const auto scales_of = [&](std::int64_t rows) { return round_up(rows * chunk / granule, kUnit); };
  const std::int64_t panel_floats =
      shape.tile_rows * chunk + (spec.a.scaled() ? scales_of(shape.tile_rows) : 0);

  Recipe recipe;
  recipe.last_m = shape.last_m;
  recipe.templates = {"panels", "gemm_tile", "gemm_row", "gemm"};
  Constants& constants = recipe.constants;
  constants.integer("n", spec.n);
  constants.integer("k", spec.k);
  constants.format("a", spec.a, spec.k);
  constants.format("b", spec.b, spec.k);
  constants.pointer("out", to_string(spec.out));
  constants.pointer("bias", spec.bias ? to_string(*spec.bias) : "");
  constants.integer("strip_bytes", packed.strip_bytes());
  constants.integer("strip_rows", packed.strip_rows);
  constants.integer("strip_header_bytes", PackedLayout::kHeaderBytes);
  const bool decodes_quickly = shape.last_m < MRange{}.max;
  constants.pointer("quick_codes", decodes_quickly ? to_string(spec.b.element()) + ".codes" : "");
  constants.flag("is_one_row", is_one_row);
  constants.integer("lanes", lanes);
  constants.integer("granule", granule);
  constants.integer("chunk", chunk);
  constants.integer("tile_rows", shape.tile_rows);
  constants.integer("tile_cols", kTileSums / shape.tile_rows);
  constants.integer("task_rows", shape.task_rows);
  constants.type("Lanes", fmt::format("<{} x float>", lanes));
  constants.type("LaneIndices", fmt::format("<{} x i32>", lanes));
  constants.type("Chunk", floats(chunk));
  constants.type("ActivationPanel", floats(panel_floats));
  constants.type("WeightScales", floats(scales_of(kTaskCols)));
  constants.type("WeightCodes", fmt::format("[{} x i8]", kTaskCols * chunk));
  constants.type("Totals", floats(shape.task_rows * kTaskCols * lanes));

  Variant& variant = recipe.variant;
  // Names are kept in users' specs, so one must never change its meaning.
  variant.name = fmt::format("general-{}x{}", shape.task_rows, kTaskCols);
  variant.description =
      fmt::format("the general GEMM: {}x{} dot products of {} lanes, scaled every {} of K",
                  shape.tile_rows, kTileSums / shape.tile_rows, lanes, granule);
  variant.rows_per_pass = kRowsPerPass;
  variant.scratch_row_multiple = shape.task_rows;
  variant.scratch_bytes_per_row =
      ceil_div(spec.k, chunk) * bytes_of(f32, panel_floats) / shape.tile_rows;
  const std::vector<Stage> stages{
      {.symbol = "prepare",
       .rows_per_task = shape.tile_rows,
       .parallel_from_rows = ceil_div(kParallelActivations, spec.k)},
      {.symbol = "multiply",
       .rows_per_task = shape.task_rows,
       .tasks_across = ceil_div(spec.n, kTaskCols),
       .parallel_from_rows = ceil_div(kParallelMultiplies, spec.n * spec.k)}};
  for (const char* name : kPlacementNames) variant.routes.push_back({name, stages});
  return recipe;
}

}  // namespace

std::vector<Recipe> recipes(const GemmSpec& spec, Target target) {
  std::vector<Recipe> all;
  all.reserve(kShapes.size());
  for (const Shape& shape : kShapes) all.push_back(recipe_of(spec, target, shape));
  return all;
}

}  // namespace blockjit::ir
