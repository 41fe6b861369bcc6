// Plans quantize, dequantize and relayout.

#include <fmt/format.h>

#include "codegen/cuda/cast_tasks.hpp"

namespace blockjit::cuda {
namespace {

Recipe cast_recipe(const Format& format, DType plain, std::int64_t k, int piece) {
  Recipe recipe;
  recipe.variant.name = piece == kWidePiece ? "vector" : "scalar";
  recipe.variant.description = fmt::format("a thread moves {} elements at a time", piece);
  recipe.constants.integer("kK", k);
  recipe.constants.format("Quantized", format, k);
  recipe.constants.type("kPlain", plain);
  recipe.constants.integer("kThreads", kCastThreads);
  recipe.constants.integer("kPiece", piece);
  return recipe;
}

Stage one_thread(const char* symbol) {
  return {.symbol = symbol, .rows_per_task = kMaxRows, .threads = 1};
}

Recipe quantize_recipe(const QuantizeSpec& spec, int piece) {
  const Format& format = spec.out;
  const bool is_one_block = format.block_rows() >= kMaxRows && format.block_cols() >= spec.k;
  Recipe recipe = cast_recipe(format, spec.in, spec.k, piece);
  recipe.constants.integer("kRule", static_cast<int>(scale_rule_of(spec)));
  const CastTasks tasks{.k = spec.k, .piece = piece};
  Stage survey = tasks.by_patches(recipe.constants, "survey");
  Stage quantize = is_one_block ? survey : tasks.by_blocks(recipe.constants, "quantize", format);
  quantize.symbol = "quantize";
  quantize.least_blocks = blocks_for_padding(format, spec.k);
  survey.blocks_per_sm = 8;  // Each warp ends with an atomic on one word.

  Variant& variant = recipe.variant;
  recipe.templates = {"pieces", "block_scale"};
  if (is_one_block || has_global_scale(format)) {
    recipe.templates.emplace_back("survey");
    variant.fixed_scratch_bytes = sizeof(float);
  }
  if (!is_one_block) recipe.templates.emplace_back("quantize_blocks");
  recipe.templates.emplace_back(is_one_block ? "quantize_tensor" : "quantize");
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
    const Stage stage =
        CastTasks{.k = spec.k, .piece = piece}.by_patches(recipe.constants, "dequantize");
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
  recipe.constants.integer("kThreads", kCastThreads);
  recipe.variant.name = "tiled";
  recipe.variant.description = "tasks of 128x32 scales";
  const Stage stage{.symbol = "relayout",
                    .rows_per_task = 128 * std::min(spec.in.block_rows(), kMaxRows),
                    .tasks_across = ceil_div(ScaleGrid(spec.in, 1, spec.k).cols, 32),
                    .threads = kCastThreads};
  recipe.variant.routes = {{.name = RouteName::always, .stages = {stage}}};
  return {recipe};
}

}  // namespace blockjit::cuda
