#include "codegen/x86/planner.hpp"

#include <set>

#include "codegen/fail.hpp"
#include "codegen/target_table.hpp"
#include "codegen/x86/multiply.hpp"
#include "codegen/x86/prepare.hpp"

namespace blockjit::x86 {
namespace {

constexpr std::int64_t kRowsPerPass = 512;
/// The multiply-adds, and the activations to prepare, that make a second thread worth waking.
constexpr std::int64_t kParallelMultiplies = 1 << 17;
constexpr std::int64_t kParallelActivations = 1 << 14;

/// A wide block reads the activations a quarter as often, but makes a quarter as many tasks.
constexpr std::int64_t kLeastWideN = 2048;

/// One register tile for each M up to 6, so that no multiply is spent on padding.
constexpr std::array kSmallTiles{Tiling{.rows = 1, .vectors = 4, .block_rows = 1},
                                 Tiling{.rows = 2, .vectors = 4, .block_rows = 2},
                                 Tiling{.rows = 3, .vectors = 3, .block_rows = 3},
                                 Tiling{.rows = 4, .vectors = 3, .block_rows = 4},
                                 Tiling{.rows = 5, .vectors = 2, .block_rows = 5},
                                 Tiling{.rows = 6, .vectors = 2, .block_rows = 6}};
constexpr Tiling kNarrowBlock{.rows = 4, .vectors = 3, .block_rows = 64};
constexpr Tiling kWideBlock{.rows = 4, .vectors = 3, .block_rows = 64, .panels = 4};

Tiling with_decode(Tiling tiling, Decode decode) {
  tiling.decode = decode;
  return tiling;
}

std::vector<Tiling> candidates() {
  std::vector<Tiling> tilings;
  for (const Decode decode : {Decode::shift, Decode::half}) {
    for (const Tiling& tiling : kSmallTiles) tilings.push_back(with_decode(tiling, decode));
    tilings.push_back(with_decode(kNarrowBlock, decode));
    tilings.push_back(with_decode(kWideBlock, decode));
  }
  return tilings;
}

// Names are kept in users' specs, so one must never change its meaning.
std::string name_of(const Tiling& tiling) {
  return fmt::format("{}-{}x{}", tiling.decode == Decode::shift ? "shift" : "half",
                     tiling.block_rows, tiling.panels * tiling.vectors * kLanes);
}

struct StageRecipe {
  Stage launch;
  void (*emit)(Assembler&, const Geometry&);
};

std::array<StageRecipe, 2> stages_of(const Geometry& geometry) {
  const GemmSpec& spec = geometry.spec;
  std::string multiply = geometry.lanes_along_k() ? "multiply_rows" : "multiply_transposed";
  if (geometry.placement == Placement::packed) multiply = "multiply_packed";
  return {{{.launch = {.symbol = geometry.lanes_along_k() ? "prepare_for_rows" : "prepare",
                       .rows_per_task = geometry.tiling.rows,
                       .parallel_from_rows = ceil_div(kParallelActivations, spec.k)},
            .emit = emit_prepare},
           {.launch = {.symbol = multiply,
                       .rows_per_task = geometry.tiling.block_rows,
                       .tasks_across = geometry.tasks_across(),
                       .parallel_from_rows = ceil_div(kParallelMultiplies, spec.n * spec.k)},
            .emit = emit_multiply}}};
}

Geometry geometry_of(const GemmSpec& spec, const Tiling& tiling, std::size_t placement) {
  return {.spec = spec, .tiling = tiling, .placement = static_cast<Placement>(placement)};
}

Variant variant_of(const GemmSpec& spec, const Tiling& tiling) {
  const Geometry geometry{.spec = spec, .tiling = tiling};
  Variant variant{
      .name = name_of(tiling),
      .description = fmt::format("{}x{} register tile, K in chunks of {}, decoded {}", tiling.rows,
                                 geometry.panel_cols(), geometry.chunk(),
                                 tiling.decode == Decode::shift ? "by shifts" : "through f16"),
      .backend = &backend(),
      .routes = {},
      .rows_per_pass = kRowsPerPass,
      .scratch_row_multiple = tiling.rows,
      .scratch_bytes_per_row = std::int64_t{geometry.chunks()} * geometry.record_bytes()};
  for (std::size_t placement = 0; placement < kPlacementNames.size(); ++placement) {
    const auto [prepare, multiply] = stages_of(geometry_of(spec, tiling, placement));
    variant.routes.push_back(
        {.name = kPlacementNames[placement], .stages = {prepare.launch, multiply.launch}});
  }
  return variant;
}

bool serves(const Spec& any, Target target) {
  if (any.op() != Op::gemm || !has_feature(target, "avx2")) return false;
  const GemmSpec spec = any.gemm();
  return std::ranges::all_of(std::array{spec.a, spec.b}, [&](const Format& format) {
    const std::int64_t width = format.block_cols();
    return format.element() != e2m1 && (width >= spec.k || width % PackedLayout::kKMultiple == 0);
  });
}

Plan plan(const Spec& any, Target /*target*/, Vendor vendor) {
  const GemmSpec spec = any.gemm();
  Plan plan;
  for (const Tiling& tiling : candidates()) plan.variants.push_back(variant_of(spec, tiling));

  const auto serve_up_to = [&](std::int64_t last_m, const Tiling& tiling) {
    const Decode decode = vendor == Vendor::amd ? Decode::shift : Decode::half;
    const auto variant =
        std::ranges::find(plan.variants, name_of(with_decode(tiling, decode)), &Variant::name);
    plan.buckets.push_back({.m = {plan.buckets.empty() ? 1 : plan.buckets.back().m.max + 1, last_m},
                            .variant = static_cast<std::size_t>(variant - plan.variants.begin())});
  };
  for (const Tiling& tile : kSmallTiles) serve_up_to(tile.rows, tile);
  if (spec.n >= kLeastWideN) serve_up_to(kNarrowBlock.block_rows, kNarrowBlock);
  serve_up_to(MRange{}.max, spec.n >= kLeastWideN ? kWideBlock : kNarrowBlock);
  return plan;
}

Binary generate(const Spec& any, Target /*target*/, std::string_view variant,
                const Toolchain& /*toolchain*/) {
  const std::vector<Tiling> tilings = candidates();
  const auto tiling = std::ranges::find(tilings, variant, name_of);
  if (tiling == tilings.end()) fail(ErrorCode::invalid_spec, "gemm: no variant {}", variant);
  try {
    Assembler as;
    std::set<std::string> emitted;
    for (std::size_t placement = 0; placement < kPlacementNames.size(); ++placement) {
      const Geometry geometry = geometry_of(any.gemm(), *tiling, placement);
      for (const StageRecipe& stage : stages_of(geometry)) {
        if (!emitted.insert(stage.launch.symbol).second) continue;
        as.stage(stage.launch.symbol, [&] { stage.emit(as, geometry); });
      }
    }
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
