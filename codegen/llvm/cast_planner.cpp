// Plans quantize and dequantize, which templates/cpu/cast_tiles.hpp walks in the same way.

#include <fmt/format.h>

#include <numeric>

#include "codegen/llvm/recipe.hpp"
#include "templates/cpu/cast_constants.hpp"

namespace blockjit::ir {
namespace {

constexpr std::int64_t kLongestSegment = cpu::kLongestSegment;
constexpr std::int64_t kMostBlocks = cpu::kMostBlocksInTile;
constexpr std::int64_t kVector = cpu::kVectorLength;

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

/// Tiles of about equal widths, in whole blocks and, where that is possible, in whole vectors.
Tiling tile(std::int64_t k, std::int64_t rows, std::int64_t block_cols, DType plain) {
  const std::int64_t cached_cols = std::max(kTileBytes / (rows * byte_size(plain)), 2 * kVector);
  const std::int64_t widest = std::min({kLongestSegment, kMostBlocks * block_cols, cached_cols});
  std::int64_t step = std::lcm(block_cols, kVector);
  if (step > widest) step = block_cols;
  const std::int64_t steps = ceil_div(k, step);
  const std::int64_t tiles = ceil_div(steps, std::max<std::int64_t>(widest / step, 1));
  return {.k = k, .tile_rows = rows, .tile_cols = std::min(ceil_div(steps, tiles) * step, k)};
}

cpu::CastConstants constants_of(const Tiling& tiling, const Format& format, DType plain) {
  cpu::CastConstants constants;
  constants.k = tiling.k;
  constants.format = kernel_format(format, tiling.k);
  constants.plain = encoding_of(plain);
  constants.tile_rows = tiling.tile_rows;
  constants.tile_cols = tiling.tile_cols;
  constants.task_rows = tiling.task_rows();
  constants.task_cols = tiling.task_cols();
  constants.has_global_scale = has_global_scale(format);
  return constants;
}

Recipe cast_recipe(std::string_view name, const cpu::CastConstants& constants) {
  Recipe recipe;
  recipe.variant.name = "tiled";
  recipe.variant.description =
      fmt::format("tiles of {}x{}, in tasks of {}x{}", constants.tile_rows, constants.tile_cols,
                  constants.task_rows, constants.task_cols);
  recipe.constants = Constants::of(constants);
  recipe.templates = {name};
  return recipe;
}

Stage one_task(const char* symbol) { return {.symbol = symbol, .rows_per_task = kMaxRows}; }

}  // namespace

std::vector<Recipe> recipes(const QuantizeSpec& spec, Target /*target*/) {
  const Format& format = spec.out;
  const std::int64_t block_rows = std::min(format.block_rows(), kMaxRows);
  const std::int64_t block_cols = std::min(format.block_cols(), spec.k);
  // A block is one task's work, unless it is the whole tensor.
  const bool is_one_block = block_rows == kMaxRows && block_cols == spec.k;
  const Tiling tiling = is_one_block ? tile(spec.k, 1, kVector, spec.in)
                                     : tile(spec.k, block_rows, block_cols, spec.in);

  cpu::CastConstants constants = constants_of(tiling, format, spec.in);
  constants.rule = scale_rule_of(spec);
  constants.is_one_block = is_one_block;
  // A tall tile writes short runs of many rows, which are slow to read first. One row's are not.
  if (tiling.tile_rows > 1) constants.stream_from_rows = ceil_div(kStreamBytes, spec.k);
  Recipe recipe = cast_recipe("quantize", constants);

  std::vector<Stage> direct{tiling.stage("quantize")};
  if (ScaleGrid(format, 1, spec.k).swizzled()) direct.insert(direct.begin(), one_task("clear"));
  std::vector<Stage> surveyed{one_task("begin_survey"), tiling.stage("survey")};
  if (has_global_scale(format)) surveyed.push_back(one_task("choose_global_scale"));
  surveyed.insert(surveyed.end(), direct.begin(), direct.end());

  Variant& variant = recipe.variant;
  if (has_global_scale(format)) {
    variant.routes = {{.name = RouteName::given, .stages = direct, .needs_scratch = false},
                      {.name = RouteName::computed, .stages = surveyed}};
  } else {
    variant.routes = {{.name = RouteName::always, .stages = is_one_block ? surveyed : direct}};
  }
  if (is_one_block || has_global_scale(format)) variant.fixed_scratch_bytes = sizeof(float);
  return {recipe};
}

std::vector<Recipe> recipes(const DequantizeSpec& spec, Target /*target*/) {
  const Tiling tiling = tile(spec.k, 1, std::min(spec.in.block_cols(), spec.k), spec.out);
  cpu::CastConstants constants = constants_of(tiling, spec.in, spec.out);
  // E2M1 times a power of two is exact in bf16, even as a subnormal.
  constants.is_exact_in_bf16 =
      spec.in.with_layout(ScaleLayout::rowmajor) == mxfp4 && spec.out == bf16;
  constants.stream_from_rows = ceil_div(kStreamBytes, bytes_of(spec.out, spec.k));
  Recipe recipe = cast_recipe("dequantize", constants);
  recipe.variant.routes = {{.name = RouteName::always, .stages = {tiling.stage("dequantize")}}};
  return {recipe};
}

}  // namespace blockjit::ir
