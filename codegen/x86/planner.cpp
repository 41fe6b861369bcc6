#include "codegen/x86/planner.hpp"

#include <set>

#include "codegen/fail.hpp"
#include "codegen/target_table.hpp"
#include "codegen/x86/multiply.hpp"
#include "codegen/x86/prepare.hpp"

namespace blockjit::x86 {
namespace {

constexpr std::int64_t kNarrowestFp8Block = 32;
constexpr std::int64_t kRowsPerPass = 512;
/// The multiply-adds, and the activations to prepare, that make a second thread worth waking.
constexpr std::int64_t kParallelMultiplies = 1 << 17;
constexpr std::int64_t kParallelActivations = 1 << 14;

/// A wide block reads the activations a quarter as often, but makes a quarter as many tasks.
constexpr std::int64_t kLeastWideN = 2048;

/// The tilings for one way of multiplying.
struct Family {
  /// One register tile for each M up to 6, so that no multiply is spent on padding. These are its
  /// vectors of weights.
  std::array<int, 6> vectors;
  Tiling narrow;
  Tiling wide;
};

constexpr Family kFp8{.vectors = {4, 4, 3, 3, 2, 2},
                      .narrow = {.rows = 4, .vectors = 3, .block_rows = 64},
                      .wide = {.rows = 4, .vectors = 3, .block_rows = 64, .panels = 4}};
constexpr Family kFp4{.vectors = {4, 3, 2, 2, 2, 2}, .narrow = kFp8.narrow, .wide = kFp8.wide};
constexpr Family kIntegers{.vectors = {4, 4, 2, 2, 2, 2},
                           .narrow = {.rows = 4, .vectors = 2, .block_rows = 64, .panels = 2},
                           .wide = {.rows = 4, .vectors = 2, .block_rows = 64, .panels = 4}};

/// The first suits AMD, and the last other vendors.
std::vector<Decode> decodes_of(const GemmSpec& spec) {
  if (spec.b.element() == e4m3) return {Decode::shift, Decode::half};
  return {spec.a.element() == e2m1 ? Decode::integer : Decode::table};
}

/// In order of the M that they suit.
std::vector<Tiling> tilings_of(Decode decode) {
  Family family = kFp8;
  if (decode == Decode::table) family = kFp4;
  if (decode == Decode::integer) family = kIntegers;
  std::vector<Tiling> tilings;
  for (const int vectors : family.vectors) {
    const int rows = static_cast<int>(tilings.size()) + 1;
    tilings.push_back({.rows = rows, .vectors = vectors, .block_rows = rows});
  }
  tilings.insert(tilings.end(), {family.narrow, family.wide});
  for (Tiling& tiling : tilings) tiling.decode = decode;
  return tilings;
}

std::vector<Tiling> candidates(const GemmSpec& spec) {
  std::vector<Tiling> tilings;
  for (const Decode decode : decodes_of(spec)) {
    std::ranges::copy(tilings_of(decode), std::back_inserter(tilings));
  }
  return tilings;
}

struct DecodeText {
  std::string_view name;
  std::string_view how;
};

DecodeText text_of(Decode decode) {
  constexpr std::array<DecodeText, 4> kTexts{{{"shift", "by shifts"},
                                              {"half", "through f16"},
                                              {"table", "through a table"},
                                              {"integer", "to integers"}}};
  return kTexts.at(static_cast<std::size_t>(decode));
}

// Names are kept in users' specs, so one must never change its meaning.
std::string name_of(const Tiling& tiling) {
  return fmt::format("{}-{}x{}", text_of(tiling.decode).name, tiling.block_rows,
                     tiling.panels * tiling.vectors * kLanes);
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
      .description =
          fmt::format("{}x{} register tile, scaled every {} of K, decoded {}", tiling.rows,
                      geometry.panel_cols(), geometry.span(), text_of(tiling.decode).how),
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
  if (spec.a.element() == e2m1 && spec.b.element() != e2m1) return false;
  return std::ranges::all_of(std::array{spec.a, spec.b}, [&](const Format& format) {
    const std::int64_t width = format.block_cols();
    return format.element() == e2m1 || width >= spec.k || width % kNarrowestFp8Block == 0;
  });
}

Plan plan(const Spec& any, Target /*target*/, Vendor vendor) {
  const GemmSpec spec = any.gemm();
  Plan plan;
  for (const Tiling& tiling : candidates(spec)) {
    plan.variants.push_back(variant_of(spec, tiling));
    // Shifts turn subnormal codes into denormals, which only AMD multiplies at full speed.
    plan.variants.back().is_tunable = tiling.decode != Decode::shift || vendor == Vendor::amd;
  }

  const std::vector<Decode> decodes = decodes_of(spec);
  std::vector<Tiling> chosen = tilings_of(vendor == Vendor::amd ? decodes.front() : decodes.back());
  if (spec.n < kLeastWideN) chosen.pop_back();
  for (const Tiling& tiling : chosen) {
    const auto variant = std::ranges::find(plan.variants, name_of(tiling), &Variant::name);
    const std::int64_t first_m = plan.buckets.empty() ? 1 : plan.buckets.back().m.max + 1;
    plan.buckets.push_back({.m = {first_m, tiling.block_rows},
                            .variant = static_cast<std::size_t>(variant - plan.variants.begin())});
  }
  plan.buckets.back().m.max = MRange{}.max;
  return plan;
}

Binary generate(const Spec& any, Target /*target*/, std::string_view variant,
                const Toolchain& /*toolchain*/) {
  const std::vector<Tiling> tilings = candidates(any.gemm());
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
