#include "codegen/arm/planner.hpp"

#include <fmt/format.h>

#include "codegen/llvm/gemm_planner.hpp"
#include "codegen/target_table.hpp"

namespace blockjit::arm {
namespace {

constexpr std::int64_t kRowsPerPass = 3 * kMostTaskRows;
/// The multiply-adds that make a second thread worth waking.
constexpr std::int64_t kParallelMultiplies = 1 << 17;

/// The rows of each variant's tasks. All but the last are a single register tile.
constexpr std::array<Size, 4> kTaskRows{1, 2, 4, kMostTaskRows};

std::string_view name_of(Multiplier multiplier) {
  constexpr std::array<std::string_view, 5> kNames{"fmla", "bfdot", "bfmmla", "sdot", "smmla"};
  return kNames.at(static_cast<std::size_t>(multiplier));
}

bool is_exact_in_bf16(DType type) { return type == bf16 || is_code(type); }

bool has_integer_products(const GemmSpec& spec) {
  return is_fp4(spec.b.element()) && (is_fp4(spec.a.element()) || spec.a.element() == int8);
}

/// The fastest one that the target allows, and that holds both operands exactly.
Multiplier multiplier_of(const GemmSpec& spec, Target target, Size task_rows) {
  // Integer sums need scaling for every 16 of K with NVFP4, which costs more than the products.
  // Panels of bf16 can hold those scales instead.
  const bool prefers_bf16 = task_rows == kMostTaskRows && has_global_scale(spec.b);
  if (has_integer_products(spec) && has_feature(target, Feature::neon_i8mm) && !prefers_bf16)
    return task_rows == 1 ? Multiplier::sdot : Multiplier::smmla;
  if (has_feature(target, Feature::neon_bf16) && is_exact_in_bf16(spec.a.element()) &&
      is_exact_in_bf16(spec.b.element()))
    return task_rows == 1 ? Multiplier::bfdot : Multiplier::bfmmla;
  return Multiplier::fmla;
}

/// Chooses the register tile and the step, once the K block is known. There are 32 registers.
void shape_loops(GemmConstants& c) {
  constexpr Size kShortKBlock = 32;
  if (!c.keeps_panels) {
    // Eight sums at most, and their accumulators, leave half of the registers for decoding.
    c.tile_rows = c.task_rows;
    c.tile_cols = c.task_rows <= 2 ? kMostTileCols : kStripRows;
    c.holds_accumulators = true;
  } else {
    // Storing an accumulator takes a vector unit, as a multiply does. Where few multiplies come
    // between the stores, a smaller tile that has room for its accumulators is faster.
    c.holds_accumulators = takes_row_pairs(c.multiplier) && c.k_block <= kShortKBlock;
    c.tile_rows = c.holds_accumulators ? 6 : kMostTileRows;
    c.tile_cols = kStripRows;
  }
  // A short K block is one step. `fmla` takes the most instructions, and so the shortest steps.
  c.step = c.k_block <= kShortKBlock ? c.k_block : kShortestKBlock;
  if (c.multiplier == Multiplier::fmla) c.step = c.task_rows == 1 ? kShortestKBlock : 8;
}

GemmConstants constants_of(const GemmSpec& spec, Target target, Multiplier multiplier,
                           Size task_rows) {
  GemmConstants c{ir::common_gemm_constants(spec, target)};
  c.multiplier = multiplier;
  c.task_rows = task_rows;
  c.keeps_panels = task_rows == kMostTaskRows;
  c.scales_panels = c.keeps_panels && has_global_scale(spec.b) && operand_bytes(multiplier) > 1;
  c.chunk = c.keeps_panels ? kChunkWithPanels : kChunkWithoutPanels;
  c.weight_block = k_block_of({spec.b}, spec.k, kLongestKBlock);
  c.k_block = k_block_of({spec.a}, spec.k, c.scales_panels ? kLongestKBlock : c.weight_block);
  shape_loops(c);

  const Size scales = spec.a.scaled() ? c.chunk / c.k_block : 0;
  const Size scale_bytes = scales * (takes_row_pairs(multiplier) ? 2 : 1) * sizeof(float);
  const Size row_bytes = c.chunk * operand_bytes(multiplier) + scale_bytes;
  c.prepared_bytes = c.tile_rows * common::round_up<Size>(row_bytes, kLanes * sizeof(float));
  return c;
}

Recipe recipe_of(const GemmSpec& spec, Target target, Multiplier multiplier, Size task_rows) {
  Recipe recipe;
  recipe.constants = constants_of(spec, target, multiplier, task_rows);
  const GemmConstants& c = recipe.constants;
  const auto tile_rows = static_cast<std::int64_t>(c.tile_rows);
  if (!c.keeps_panels) recipe.last_m = tile_rows;

  Variant& variant = recipe.variant;
  // Names are kept in users' specs, so one must never change its meaning.
  variant.name = fmt::format("{}-{}x{}", name_of(multiplier), task_rows, kTaskCols);
  variant.description =
      fmt::format("{}x{} register tile, scaled every {} of K, in steps of {}, multiplied with {}",
                  c.tile_rows, c.tile_cols, c.k_block, c.step, name_of(multiplier));
  variant.rows_per_pass = kRowsPerPass;
  variant.scratch_row_multiple = tile_rows;
  variant.scratch_bytes_per_row =
      static_cast<std::int64_t>(common::ceil_div(c.k, c.chunk) * c.prepared_bytes / c.tile_rows);
  variant.routes = ir::gemm_routes(c, kTaskCols, kParallelMultiplies);
  return recipe;
}

}  // namespace

std::vector<Recipe> recipes(const GemmSpec& spec, Target target, Chip chip) {
  std::vector<Recipe> all;
  // The first recipe for an M serves it. So where only the chip has `sdot`, the target's own
  // variants are still listed, to be tuned or pinned.
  if (chip.has_vnni && !has_feature(target, Feature::neon_dot) && has_integer_products(spec)) {
    for (const Size rows : kTaskRows)
      all.push_back(recipe_of(spec, target, Multiplier::sdot, rows));
  }
  for (const Size rows : kTaskRows)
    all.push_back(recipe_of(spec, target, multiplier_of(spec, target, rows), rows));
  return all;
}

}  // namespace blockjit::arm
