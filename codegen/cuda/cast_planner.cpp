// Plans quantize, dequantize and relayout.

#include <fmt/format.h>

#include <bit>

#include "codegen/cuda/recipe.hpp"

namespace blockjit::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kWarp = 32;
/// The elements of a piece whose views are aligned.
constexpr int kWidePiece = 8;
/// A thread starts this many loads before it uses any, to cover the memory's latency.
constexpr std::int64_t kLoadsInFlight = 4;
constexpr std::int64_t kMostHeld = 8;
/// The padding that one block of threads should zero, at most.
constexpr std::int64_t kPaddingPerBlock = 4 * kThreads;

/// A rectangle of up to `capacity` cells, that cuts rows of `cols` into about equal parts.
struct Rectangle {
  std::int64_t cols;
  std::int64_t rows;

  Rectangle(std::int64_t capacity, std::int64_t all_cols)
      : cols(ceil_div(all_cols, ceil_div(all_cols, capacity))),
        rows(cols == all_cols ? capacity / cols : 1) {}
};

/// The sizes of piece that the format allows, the widest first.
std::vector<int> pieces_of(const Format& format, std::int64_t k) {
  const int narrow = is_fp4(format.element()) ? 2 : 1;
  const bool fits = k % kWidePiece == 0 && std::min(format.block_cols(), k) % kWidePiece == 0;
  return fits ? std::vector{kWidePiece, narrow} : std::vector{narrow};
}

Recipe cast_recipe(const Format& format, DType plain, std::int64_t k, int piece) {
  Recipe recipe;
  recipe.variant.name = piece == kWidePiece ? "vector" : "scalar";
  recipe.variant.description = fmt::format("a thread moves {} elements at a time", piece);
  recipe.constants.integer("kK", k);
  recipe.constants.format("Quantized", format, k);
  recipe.constants.type("kPlain", plain);
  recipe.constants.integer("kThreads", kThreads);
  recipe.constants.integer("kPiece", piece);
  return recipe;
}

/// Adds the constants of `Patch` in pieces.cuh, and returns a stage that walks such patches.
Stage by_patches(Constants& constants, const char* symbol, std::int64_t k, int piece) {
  const Rectangle patch(kThreads * kLoadsInFlight, k / piece);
  constants.integer("kTaskRows", patch.rows);
  constants.integer("kTaskCols", patch.cols * piece);
  return {.symbol = symbol,
          .rows_per_task = patch.rows,
          .tasks_across = ceil_div(k / piece, patch.cols),
          .threads = kThreads};
}

/// The same for quantize_blocks.cuh.
Stage by_blocks(Constants& constants, const Format& format, std::int64_t k, int piece) {
  const std::int64_t block_rows = std::min(format.block_rows(), kMaxRows);
  const std::int64_t pieces = block_rows * ceil_div(std::min(format.block_cols(), k), piece);
  std::int64_t team = kThreads;
  if (pieces <= kWarp * kLoadsInFlight)
    team = std::min<std::int64_t>(std::bit_ceil<std::uint64_t>(pieces), kWarp);
  const std::int64_t held = std::min(ceil_div(pieces, team), kMostHeld);
  const std::int64_t turns = team == kThreads ? 1 : kLoadsInFlight / held;
  const std::int64_t cols = ScaleGrid(format, 1, k).cols;
  const Rectangle grid(kThreads / team * turns, cols);
  constants.integer("kTeam", team);
  constants.integer("kHeld", held);
  constants.integer("kGridRows", grid.rows);
  constants.integer("kGridCols", grid.cols);
  return {.symbol = "quantize",
          .rows_per_task = grid.rows * block_rows,
          .tasks_across = ceil_div(cols, grid.cols),
          .threads = kThreads};
}

Stage one_thread(const char* symbol) {
  return {.symbol = symbol, .rows_per_task = kMaxRows, .threads = 1};
}

Recipe quantize_recipe(const QuantizeSpec& spec, int piece) {
  const Format& format = spec.out;
  const bool is_one_block = format.block_rows() >= kMaxRows && format.block_cols() >= spec.k;
  Recipe recipe = cast_recipe(format, spec.in, spec.k, piece);
  recipe.constants.integer("kRule", static_cast<int>(scale_rule_of(spec)));
  Stage survey = by_patches(recipe.constants, "survey", spec.k, piece);
  Stage quantize = is_one_block ? survey : by_blocks(recipe.constants, format, spec.k, piece);
  quantize.symbol = "quantize";
  quantize.least_blocks = 1 + ScaleGrid(format, 1, spec.k).size() / kPaddingPerBlock;
  survey.blocks_per_sm = 8;  // Each warp ends with an atomic on one word.

  Variant& variant = recipe.variant;
  recipe.templates = {"pieces", "block_scale"};
  if (is_one_block || has_global_scale(format)) {
    recipe.templates.emplace_back("survey");
    variant.fixed_scratch_bytes = sizeof(float);
  }
  recipe.templates.emplace_back(is_one_block ? "quantize_tensor" : "quantize_blocks");
  const Stage begin = one_thread("begin_survey");
  if (has_global_scale(format)) {
    variant.routes = {{.name = RouteName::given, .stages = {quantize}, .needs_scratch = false},
                      {.name = RouteName::computed,
                       .stages = {begin, survey, one_thread("choose_global_scale"), quantize}}};
  } else {
    variant.routes = {{.name = RouteName::always, .stages = {quantize}}};
    if (is_one_block) variant.routes[0].stages = {begin, survey, quantize};
  }
  return recipe;
}

}  // namespace

std::vector<Recipe> recipes(const QuantizeSpec& spec, Target /*target*/) {
  std::vector<Recipe> all;
  for (const int piece : pieces_of(spec.out, spec.k)) all.push_back(quantize_recipe(spec, piece));
  return all;
}

std::vector<Recipe> recipes(const DequantizeSpec& spec, Target /*target*/) {
  std::vector<Recipe> all;
  for (const int piece : pieces_of(spec.in, spec.k)) {
    Recipe& recipe = all.emplace_back(cast_recipe(spec.in, spec.out, spec.k, piece));
    recipe.templates = {"pieces", "dequantize"};
    const Stage stage = by_patches(recipe.constants, "dequantize", spec.k, piece);
    recipe.variant.routes = {{.name = RouteName::always, .stages = {stage}}};
  }
  return all;
}

std::vector<Recipe> recipes(const RelayoutSpec& spec, Target /*target*/) {
  Recipe recipe;
  recipe.templates = {"relayout"};
  recipe.constants.integer("kK", spec.k);
  recipe.constants.format("In", spec.in, spec.k);
  recipe.constants.format("Out", spec.out, spec.k);
  recipe.constants.integer("kThreads", kThreads);
  recipe.variant.name = "tiled";
  recipe.variant.description = "tasks of 128x32 scales";
  const Stage stage{.symbol = "relayout",
                    .rows_per_task = 128 * std::min(spec.in.block_rows(), kMaxRows),
                    .tasks_across = ceil_div(ScaleGrid(spec.in, 1, spec.k).cols, 32),
                    .threads = kThreads};
  recipe.variant.routes = {{.name = RouteName::always, .stages = {stage}}};
  return {recipe};
}

}  // namespace blockjit::cuda
