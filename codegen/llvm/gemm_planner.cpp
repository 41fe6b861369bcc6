// Plans the general GEMM of templates/cpu/gemm.cpp.

#include "codegen/llvm/gemm_planner.hpp"

#include <fmt/format.h>

#include "codegen/packed_layout.hpp"
#include "codegen/target_table.hpp"
#include "templates/cpu/gemm_constants.hpp"

namespace blockjit::ir {
namespace {

constexpr std::int64_t kTaskCols = cpu::kTaskCols;
constexpr std::int64_t kRowsPerPass = 256;
constexpr std::int64_t kParallelMultiplies = 1 << 16;
/// The activations to prepare that make a second thread worth waking.
constexpr std::int64_t kParallelActivations = 1 << 14;

struct Shape {
  std::int64_t tile_rows;
  std::int64_t task_rows;
  std::int64_t last_m;
};
constexpr std::array kShapes{
    Shape{.tile_rows = 1, .task_rows = 1, .last_m = 1},
    Shape{.tile_rows = 2, .task_rows = 6, .last_m = 6},
    Shape{.tile_rows = 4, .task_rows = cpu::kMostTaskRows, .last_m = MRange{}.max}};

cpu::GemmConstants constants_of(const GemmSpec& spec, Target target, const Shape& shape) {
  cpu::GemmConstants c{common_gemm_constants(spec, target)};
  c.lanes = has_feature(target, Feature::avx2) ? 8 : 4;
  c.k_block = k_block_of({spec.a, spec.b}, spec.k, kLongestKBlock);
  if (c.k_block < cpu::kShortestKBlock) c.k_block = 1;
  c.tile_rows = shape.tile_rows;
  c.task_rows = shape.task_rows;
  c.decodes_quickly = shape.last_m < MRange{}.max && spec.b.scaled();
  c.is_one_row = c.decodes_quickly && c.task_rows == 1 && c.k_block >= cpu::kVectorLength;
  c.chunk = c.k_block == 1 ? cpu::kChunkWithOddBlocks : cpu::kChunk;
  if (c.is_one_row) c.chunk = cpu::kChunkForOneRow;
  c.chunk = std::min(c.chunk, cpu::kMostChunkBytes / byte_size(spec.b.element()));
  const cpu::Size scales = common::round_up(c.tile_rows * c.chunk / c.k_block, cpu::kVectorLength);
  c.panel_floats = c.tile_rows * c.chunk + (spec.a.scaled() ? scales : 0);
  return c;
}

Recipe recipe_of(const GemmSpec& spec, Target target, const Shape& shape) {
  const cpu::GemmConstants constants = constants_of(spec, target, shape);
  Recipe recipe;
  recipe.last_m = shape.last_m;
  recipe.constants = Constants::of(constants);
  recipe.templates = {"gemm"};

  Variant& variant = recipe.variant;
  // Names are kept in users' specs, so one must never change its meaning.
  variant.name = fmt::format("general-{}x{}", shape.task_rows, kTaskCols);
  variant.description = fmt::format(
      "the general GEMM: {}x{} dot products of {} lanes, scaled every {} of K", shape.tile_rows,
      cpu::kTileSums / constants.tile_rows, constants.lanes, constants.k_block);
  variant.rows_per_pass = kRowsPerPass;
  variant.scratch_row_multiple = shape.task_rows;
  variant.scratch_bytes_per_row =
      ceil_div(spec.k, constants.chunk) * bytes_of(f32, constants.panel_floats) / shape.tile_rows;
  variant.routes = gemm_routes(constants, kTaskCols, kParallelMultiplies);
  return recipe;
}

}  // namespace

cpu::CommonGemmConstants common_gemm_constants(const GemmSpec& spec, Target target) {
  cpu::CommonGemmConstants c;
  c.n = spec.n;
  c.k = spec.k;
  c.a = kernel_format(spec.a, spec.k);
  c.b = kernel_format(spec.b, spec.k);
  c.out = encoding_of(spec.out);
  c.alpha = encoding_of(f32);
  if (spec.bias) c.bias = encoding_of(*spec.bias);

  const PackedLayout packed = PackedLayout::of(spec, target);
  c.strip_rows = packed.strip_rows;
  c.strip_bytes = packed.strip_bytes();
  c.strip_header_bytes = PackedLayout::kHeaderBytes;
  return c;
}

std::vector<Route> gemm_routes(const cpu::CommonGemmConstants& constants, std::int64_t task_cols,
                               std::int64_t parallel_multiplies) {
  const auto n = static_cast<std::int64_t>(constants.n);
  const auto k = static_cast<std::int64_t>(constants.k);
  const std::vector<Stage> stages{{.symbol = "prepare",
                                   .rows_per_task = static_cast<std::int64_t>(constants.tile_rows),
                                   .parallel_from_rows = ceil_div(kParallelActivations, k)},
                                  {.symbol = "multiply",
                                   .rows_per_task = static_cast<std::int64_t>(constants.task_rows),
                                   .tasks_across = ceil_div(n, task_cols),
                                   .parallel_from_rows = ceil_div(parallel_multiplies, n * k),
                                   .reads_weights = true}};
  std::vector<Route> routes;
  routes.reserve(kWeightRoutes.size());
  for (const RouteName name : kWeightRoutes) routes.push_back({name, stages});
  return routes;
}

std::vector<Recipe> recipes(const GemmSpec& spec, Target target) {
  if (is_composite(spec)) return epilogue_recipes(spec);
  std::vector<Recipe> all;
  all.reserve(kShapes.size());
  for (const Shape& shape : kShapes) all.push_back(recipe_of(spec, target, shape));
  return all;
}

}  // namespace blockjit::ir
