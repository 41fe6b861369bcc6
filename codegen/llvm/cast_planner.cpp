// Plans quantize and dequantize, which templates/llvm/tiles.ll walks in the same way.

#include <fmt/format.h>

#include <numeric>

#include "codegen/llvm/recipe.hpp"

namespace blockjit::ir {
namespace {

/// The sizes of the buffers in tiles.ll.
constexpr std::int64_t kSpan = 4096;
constexpr std::int64_t kMostBlocks = 256;
constexpr std::int64_t kUnit = 32;

/// A tile is read twice while the next one arrives, so two must fit the L2 cache.
constexpr std::int64_t kTileBytes = 128 << 10;
constexpr std::int64_t kTaskElements = 1 << 15;
/// The elements that make a second thread worth waking.
constexpr std::int64_t kParallelElements = 1 << 15;
/// An output this large leaves the caches before anything reads it.
constexpr std::int64_t kStreamBytes = 16 << 20;

struct Tiling {
  std::int64_t k = 0;
  std::int64_t tile_rows = 0;
  std::int64_t tile_cols = 0;

  [[nodiscard]] std::int64_t task_cols() const {
    const std::int64_t tiles = ceil_div(kTaskElements, tile_rows * tile_cols);
    return std::min(tiles * tile_cols, round_up(k, tile_cols));
  }
  [[nodiscard]] std::int64_t task_rows() const {
    return tile_rows * std::max<std::int64_t>(kTaskElements / (tile_rows * task_cols()), 1);
  }
  [[nodiscard]] Stage stage(const char* symbol) const {
    return {.symbol = symbol,
            .rows_per_task = task_rows(),
            .tasks_across = ceil_div(k, task_cols()),
            .parallel_from_rows = ceil_div(kParallelElements, k)};
  }
};

/// Tiles of about equal widths, in whole blocks and, where that is possible, in whole units.
Tiling tile(std::int64_t k, std::int64_t rows, std::int64_t block_cols, DType plain) {
  const std::int64_t cached_cols = std::max(kTileBytes / (rows * byte_size(plain)), 2 * kUnit);
  const std::int64_t widest = std::min({kSpan, kMostBlocks * block_cols, cached_cols});
  std::int64_t step = std::lcm(block_cols, kUnit);
  if (step > widest) step = block_cols;
  const std::int64_t steps = ceil_div(k, step);
  const std::int64_t tiles = ceil_div(steps, std::max<std::int64_t>(widest / step, 1));
  return {.k = k, .tile_rows = rows, .tile_cols = std::min(ceil_div(steps, tiles) * step, k)};
}

Recipe cast_recipe(const Tiling& tiling, const Format& format, DType plain) {
  Recipe recipe;
  recipe.variant.name = "tiled";
  recipe.variant.description =
      fmt::format("tiles of {}x{}, in tasks of {}x{}", tiling.tile_rows, tiling.tile_cols,
                  tiling.task_rows(), tiling.task_cols());
  Constants& constants = recipe.constants;
  constants.integer("k", tiling.k);
  constants.format("format", format, tiling.k);
  constants.pointer("codes", to_string(format.element()) + ".codes");
  constants.pointer("plain", to_string(plain));
  constants.type("Bits", plain == f32 ? "i32" : "i16");
  constants.integer("tile_rows", tiling.tile_rows);
  constants.integer("tile_cols", tiling.tile_cols);
  constants.integer("task_rows", tiling.task_rows());
  constants.integer("task_cols", tiling.task_cols());
  return recipe;
}

const char* rule_of(const QuantizeSpec& spec) {
  if (has_global_scale(spec.out)) return "nvfp4_rule";
  if (spec.out.scale_type() != e8m0) return "float_rule";
  return spec.rounding == ScaleRounding::floor ? "floor_rule" : "ceil_rule";
}

Stage one_task(const char* symbol) { return {.symbol = symbol, .rows_per_task = kMaxRows}; }

}  // namespace

std::vector<Recipe> recipes(const QuantizeSpec& spec, Target /*target*/) {
  const Format& format = spec.out;
  const std::int64_t block_rows = std::min(format.block_rows(), kMaxRows);
  const std::int64_t block_cols = std::min(format.block_cols(), spec.k);
  // A block is one task's work, unless it is the whole tensor.
  const bool is_one_block = block_rows == kMaxRows && block_cols == spec.k;
  const Tiling tiling = is_one_block ? tile(spec.k, 1, kUnit, spec.in)
                                     : tile(spec.k, block_rows, block_cols, spec.in);

  Recipe recipe = cast_recipe(tiling, format, spec.in);
  recipe.templates = {"tiles", "peaks", "scale_rules", "quantize"};
  recipe.constants.pointer("rule", rule_of(spec));
  recipe.constants.flag("is_one_block", is_one_block);

  std::vector<Stage> direct{tiling.stage("quantize")};
  if (ScaleGrid(format, 1, spec.k).swizzled()) direct.insert(direct.begin(), one_task("clear"));
  std::vector<Stage> surveyed{one_task("begin_survey"), tiling.stage("survey")};
  if (has_global_scale(format)) surveyed.push_back(one_task("choose_global_scale"));
  surveyed.insert(surveyed.end(), direct.begin(), direct.end());

  Variant& variant = recipe.variant;
  if (has_global_scale(format)) {
    variant.routes = {{.name = "given", .stages = direct, .needs_scratch = false},
                      {.name = "computed", .stages = surveyed}};
  } else {
    variant.routes = {{.name = "always", .stages = is_one_block ? surveyed : direct}};
  }
  if (is_one_block || has_global_scale(format)) variant.fixed_scratch_bytes = sizeof(float);
  return {recipe};
}

std::vector<Recipe> recipes(const DequantizeSpec& spec, Target /*target*/) {
  const Tiling tiling = tile(spec.k, 1, std::min(spec.in.block_cols(), spec.k), spec.out);
  Recipe recipe = cast_recipe(tiling, spec.in, spec.out);
  recipe.templates = {"tiles", "dequantize"};
  const bool is_mxfp4 = spec.in.with_layout(ScaleLayout::rowmajor) == mxfp4;
  recipe.constants.flag("is_exact_in_bf16", is_mxfp4 && spec.out == bf16);
  recipe.constants.integer("stream_from_rows", ceil_div(kStreamBytes, bytes_of(spec.out, spec.k)));
  recipe.variant.routes = {{.name = "always", .stages = {tiling.stage("dequantize")}}};
  return {recipe};
}

}  // namespace blockjit::ir
