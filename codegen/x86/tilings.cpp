#include "codegen/x86/tilings.hpp"

namespace blockjit::x86 {
namespace {

/// The large block decodes less often, but makes fewer tasks. Below this N there would be too few.
constexpr std::int64_t kLeastLargeN = 2048;
/// With this few partial sums, each add would wait for the one before, so a tile takes two sets.
constexpr int kFewSums = 4;

/// The tilings for one way of multiplying. No block's accumulators and decoded weights may take a
/// task past its 64 KiB of stack.
struct Family {
  /// Each M up to 6 has a register tile of exactly its rows, so that no multiply is spent on
  /// padding. These are the tiles' vectors of weights: as many as fit the registers beside the
  /// decoder's.
  std::vector<int> vectors_by_m;
  Tiling block;
  Tiling large_block;
};

/// The large block shares each pass over the activations among more panels. Decoding FP4 takes more
/// registers than FP8, and integers also need one for their products, so their tiles are narrower.
Family avx2_family(Decode decode) {
  if (decode == Decode::integer) {
    return {.vectors_by_m = {4, 4, 2, 2, 2, 2},
            .block = {.rows = 4, .vectors = 2, .block_rows = 64, .panels = 2},
            .large_block = {.rows = 4, .vectors = 2, .block_rows = 64, .panels = 4}};
  }
  return {.vectors_by_m = decode == Decode::table ? std::vector{4, 3, 2, 2, 2, 2}
                                                  : std::vector{4, 4, 3, 3, 2, 2},
          .block = {.rows = 4, .vectors = 3, .block_rows = 64},
          .large_block = {.rows = 4, .vectors = 3, .block_rows = 64, .panels = 4}};
}

/// The large block shares each decoding of the weights among twice the rows.
Family avx512_family(Decode decode, const Format& weights) {
  Family family;
  if (decode == Decode::tile) {
    // AMX's tiles have 16 rows, so small M is left to the vector registers.
    family.block = {.rows = 32, .vectors = 2, .panels = 2};
  } else if (decode != Decode::dot && decode != Decode::integer) {
    family.vectors_by_m = {4, 4, 4, 4, 3, 3};
    family.block = {.rows = 4, .vectors = 3};
  } else {
    // With a scale every 16 or 32 values, the accumulators are updated often. A smaller tile keeps
    // them in registers. With many rows, NVFP4's scales go into its decoded weights instead.
    family.vectors_by_m =
        is_fp4(weights.element()) ? std::vector{4, 4, 3, 2, 2, 2} : std::vector{4, 4, 3, 3, 3, 3};
    const bool has_short_k_blocks =
        decode == Decode::integer || (weights.block_cols() <= 32 && weights.scale_type() != e4m3);
    family.block = has_short_k_blocks ? Tiling{.rows = 4, .vectors = 2, .panels = 2}
                                      : Tiling{.rows = 4, .vectors = 4};
  }
  family.large_block = family.block;
  family.block.block_rows = 64;
  family.large_block.block_rows = 128;
  return family;
}

/// In order of the M that they suit.
std::vector<Tiling> tilings_of(const GemmSpec& spec, Decode decode, Isa isa) {
  const Family family = isa.has_avx512 ? avx512_family(decode, spec.b) : avx2_family(decode);
  std::vector<Tiling> tilings;
  for (const int vectors : family.vectors_by_m) {
    const int rows = static_cast<int>(tilings.size()) + 1;
    // FP4 needs no second set: its K blocks are so short that the CPU overlaps one with the next.
    const int sets = is_fp8(spec.b.element()) && rows * vectors <= kFewSums ? 2 : 1;
    tilings.push_back({.rows = rows, .vectors = vectors, .block_rows = rows, .sets = sets});
  }
  tilings.insert(tilings.end(), {family.block, family.large_block});
  for (Tiling& tiling : tilings) tiling.decode = decode;
  return tilings;
}

/// f16 and f32 activations would lose bits as bf16, so they are multiplied as f32.
bool fits_bf16(const GemmSpec& spec) { return spec.a.scaled() || spec.a.element() == bf16; }

/// The decoders that multiply in vector registers, as opposed to AMX. The first suits AMD, and the
/// last other vendors.
std::vector<Decode> vector_decodes(const GemmSpec& spec, Isa isa) {
  if (is_fp4(spec.a.element())) return {Decode::integer};
  if (isa.has_bf16_dot && fits_bf16(spec)) return {Decode::dot};
  if (is_fp4(spec.b.element())) return {Decode::table};
  if (isa.has_amx) return {Decode::half};  // Only Intel has AMX, and `shift` is slow there.
  return {Decode::shift, Decode::half};
}

/// AMD's tiling for one row of floats on MXFP4. With more rows or NVFP4's shorter K blocks,
/// shifting saves no more than the row's scales cost.
std::optional<Tiling> fp4_shift_tiling(const GemmSpec& spec, Isa isa) {
  if (isa.has_avx512 || !is_fp4(spec.b.element()) || spec.b.scale_type() != e8m0 || spec.a.scaled())
    return std::nullopt;
  return Tiling{.decode = Decode::shift, .vectors = 3, .sets = 2};
}

std::vector<Tiling> amx_tilings(const GemmSpec& spec, Isa isa) {
  return isa.has_amx && fits_bf16(spec) ? tilings_of(spec, Decode::tile, isa)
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
  if (isa.has_amx && tilings.front().decode == Decode::dot) {
    const Decode floats = is_fp4(spec.b.element()) ? Decode::table : Decode::half;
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

// The costs were measured on Zen 4, and rounded up. Those of AMX are assumed to be the same.
std::vector<Split> splits_of(const Tiling& tiling) {
  std::vector<Split> splits{{.tiling = tiling}};
  Tiling finer = tiling;
  if (tiling.block_rows > tiling.rows) {
    finer.panels = 1;
    finer.vectors = 2;
    finer.block_rows = 64;
    splits.push_back({.tiling = finer, .cost = 110});
    finer.rows = std::max(tiling.rows, 8);
    finer.block_rows = std::max(tiling.rows, 16);
  }
  if (tiling.decode != Decode::tile) finer.vectors = 1;
  splits.push_back({.tiling = finer, .cost = 145});
  return splits;
}

}  // namespace blockjit::x86
