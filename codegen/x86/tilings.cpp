#include "codegen/x86/tilings.hpp"

namespace blockjit::x86 {
namespace {

/// The larger block repeats less work, but makes fewer tasks.
constexpr std::int64_t kLeastLargeN = 2048;
/// The most sums that cannot hide the latency of adding.
constexpr int kFewSums = 4;

/// The tilings for one way of multiplying. No block's totals and decoded weights may take a task
/// past its 64 KiB of stack.
struct Family {
  /// One register tile for each small M, so that no multiply is spent on padding. These are its
  /// vectors of weights.
  std::vector<int> vectors;
  Tiling block;
  Tiling large_block;
};

Family avx2_family(Decode decode) {
  if (decode == Decode::integer) {
    return {.vectors = {4, 4, 2, 2, 2, 2},
            .block = {.rows = 4, .vectors = 2, .block_rows = 64, .panels = 2},
            .large_block = {.rows = 4, .vectors = 2, .block_rows = 64, .panels = 4}};
  }
  return {.vectors = decode == Decode::table ? std::vector{4, 3, 2, 2, 2, 2}
                                             : std::vector{4, 4, 3, 3, 2, 2},
          .block = {.rows = 4, .vectors = 3, .block_rows = 64},
          .large_block = {.rows = 4, .vectors = 3, .block_rows = 64, .panels = 4}};
}

Family avx512_family(Decode decode, const Format& weights) {
  const auto family = [](std::vector<int> small, int rows, int vectors, int panels) {
    return Family{
        .vectors = std::move(small),
        .block = {.rows = rows, .vectors = vectors, .block_rows = 64, .panels = panels},
        .large_block = {.rows = rows, .vectors = vectors, .block_rows = 128, .panels = panels}};
  };
  if (decode == Decode::tile) return family({}, 32, 2, 2);
  if (decode != Decode::dot && decode != Decode::integer)
    return family({4, 4, 4, 4, 3, 3}, 4, 3, 1);
  // Short spans do best with tiles small enough to hold their totals. NVFP4's blocks fold its
  // scales.
  const std::vector small =
      weights.element() == e2m1 ? std::vector{4, 4, 3, 2, 2, 2} : std::vector{4, 4, 3, 3, 3, 3};
  const bool has_short_spans =
      decode == Decode::integer || (weights.block_cols() <= 32 && weights.scale_type() != e4m3);
  return has_short_spans ? family(small, 4, 2, 2) : family(small, 4, 4, 1);
}

/// In order of the M that they suit.
std::vector<Tiling> tilings_of(const GemmSpec& spec, Decode decode, Isa isa) {
  const Family family = is_wide(isa) ? avx512_family(decode, spec.b) : avx2_family(decode);
  std::vector<Tiling> tilings;
  for (const int vectors : family.vectors) {
    const int rows = static_cast<int>(tilings.size()) + 1;
    // FP4's spans are so short that one overlaps the next.
    const int sets = spec.b.element() == e4m3 && rows * vectors <= kFewSums ? 2 : 1;
    tilings.push_back({.rows = rows, .vectors = vectors, .block_rows = rows, .sets = sets});
  }
  tilings.insert(tilings.end(), {family.block, family.large_block});
  for (Tiling& tiling : tilings) tiling.decode = decode;
  return tilings;
}

/// f16 and f32 activations would lose bits as bf16, so they are multiplied as f32.
bool fits_pairs(const GemmSpec& spec) { return spec.a.scaled() || spec.a.element() == bf16; }

/// Those for vector registers. The first suits AMD, and the last other vendors.
std::vector<Decode> vector_decodes(const GemmSpec& spec, Isa isa) {
  if (spec.a.element() == e2m1) return {Decode::integer};
  if (isa >= Isa::avx512_bf16 && fits_pairs(spec)) return {Decode::dot};
  if (spec.b.element() == e2m1) return {Decode::table};
  if (isa == Isa::amx) return {Decode::half};  // Only Intel has it.
  return {Decode::shift, Decode::half};
}

/// AMD's tiling for one row of floats on MXFP4. With more rows or NVFP4's shorter spans, shifting
/// saves no more than the row's scales cost.
std::optional<Tiling> fp4_shift_tiling(const GemmSpec& spec, Isa isa) {
  if (is_wide(isa) || spec.b.element() != e2m1 || spec.b.scale_type() != e8m0 || spec.a.scaled())
    return std::nullopt;
  return Tiling{.decode = Decode::shift, .vectors = 3, .sets = 2};
}

std::vector<Tiling> amx_tilings(const GemmSpec& spec, Isa isa) {
  return isa == Isa::amx && fits_pairs(spec) ? tilings_of(spec, Decode::tile, isa)
                                             : std::vector<Tiling>{};
}

}  // namespace

std::vector<Tiling> candidate_tilings(const GemmSpec& spec, Isa isa) {
  std::vector<Tiling> tilings;
  for (const Decode decode : vector_decodes(spec, isa)) {
    std::ranges::copy(tilings_of(spec, decode, isa), std::back_inserter(tilings));
  }
  if (const auto shift = fp4_shift_tiling(spec, isa)) tilings.push_back(*shift);
  // Intel's dot products may be no quicker than its FMAs, so there `tune` gets both.
  if (isa == Isa::amx && tilings.front().decode == Decode::dot) {
    const Decode floats = spec.b.element() == e2m1 ? Decode::table : Decode::half;
    std::ranges::copy(tilings_of(spec, floats, isa), std::back_inserter(tilings));
  }
  std::ranges::copy(amx_tilings(spec, isa), std::back_inserter(tilings));
  return tilings;
}

std::vector<Tiling> chosen_tilings(const GemmSpec& spec, Isa isa, Vendor vendor) {
  const std::vector<Decode> decodes = vector_decodes(spec, isa);
  std::vector<Tiling> tilings =
      tilings_of(spec, vendor == Vendor::amd ? decodes.front() : decodes.back(), isa);
  if (const auto shift = fp4_shift_tiling(spec, isa); shift && vendor == Vendor::amd) {
    tilings.front() = *shift;
  }
  if (const std::vector<Tiling> amx = amx_tilings(spec, isa); !amx.empty()) {
    std::erase_if(tilings, [](const Tiling& tiling) { return tiling.block_rows > tiling.rows; });
    tilings.insert(tilings.end(), amx.begin(), amx.end());
  } else if (spec.n < kLeastLargeN) {
    tilings.pop_back();
  }
  return tilings;
}

// The costs are those of Zen 4, rounded up. AMX's are a guess.
std::vector<Grain> grains_of(const Tiling& tiling) {
  std::vector<Grain> grains{{.tiling = tiling}};
  Tiling finer = tiling;
  if (tiling.block_rows > tiling.rows) {
    finer.panels = 1;
    finer.vectors = 2;
    finer.block_rows = 64;
    grains.push_back({.tiling = finer, .cost = 110});
    finer.rows = std::max(tiling.rows, 8);
    finer.block_rows = std::max(tiling.rows, 16);
  }
  if (tiling.decode != Decode::tile) finer.vectors = 1;
  grains.push_back({.tiling = finer, .cost = 145});
  return grains;
}

}  // namespace blockjit::x86
