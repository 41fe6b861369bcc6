#include "codegen/x86/tilings.hpp"

namespace blockjit::x86 {
namespace {

/// The large block decodes less often, but makes fewer tasks. Below this N it gains
/// only on Zen 5.
constexpr std::int64_t kLeastLargeN = 2048;
/// With this few partial sums, each add would wait for the one before, so a tile takes two sets.
constexpr int kFewSums = 4;
/// K is cut into enough segments to make this many tasks, which is two for each of 192 threads. A
/// segment of fewer chunks would not be worth a task.
constexpr std::int64_t kWantedTasks = 384;
constexpr std::int64_t kLeastSegmentChunks = 4;

bool multiplies_integers(Decode decode) {
  return decode == Decode::integer || decode == Decode::vnni;
}

/// The tilings for one way of multiplying. No block's accumulators and decoded weights may take a
/// task past its 64 KiB of stack.
struct Family {
  /// Each M up to 6 or 8 has a register tile of exactly its rows, so that no multiply is spent on
  /// padding. These are the tiles' vectors of weights: as many as fit the registers beside the
  /// decoder's.
  std::vector<int> vectors_by_m;
  Tiling block;
  Tiling large_block;
};

/// The large block shares each pass over the activations among more panels. Decoding FP4 takes more
/// registers than FP8, and integers also need one for their products, so their tiles are narrower.
Family avx2_family(Decode decode) {
  if (multiplies_integers(decode)) {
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
Family avx512_family(Decode decode, const Format& weights, Isa isa) {
  Family family;
  if (decode == Decode::tile) {
    // AMX's tiles have 16 rows, so small M is left to the vector registers.
    family.block = {.rows = 32, .vectors = 2, .panels = 2};
  } else if (decode == Decode::dot && !weights.scaled()) {
    // Zen 5 needs more than 12 sums in flight, and a wider panel would not fit the stack.
    family.vectors_by_m = {4, 4, 2, 2, 2, 2};
    family.block = {.rows = 8, .vectors = 2, .panels = 2};
  } else if (decode != Decode::dot && !multiplies_integers(decode)) {
    family.vectors_by_m = {4, 4, 4, 4, 3, 3};
    family.block = {.rows = 4, .vectors = 3};
  } else {
    // With a scale every 16 or 32 values, the accumulators are updated often, and a smaller tile
    // keeps them in registers. A dot product of bf16 takes too long for a tile of so few sums.
    family.vectors_by_m =
        is_fp4(weights.element()) ? std::vector{4, 4, 3, 2, 2, 2} : std::vector{4, 4, 3, 3, 3, 3};
    family.block = multiplies_integers(decode) ? Tiling{.rows = 4, .vectors = 2, .panels = 2}
                                               : Tiling{.rows = 4, .vectors = 4};
  }
  if (isa.is_for_zen() && (decode == Decode::dot || multiplies_integers(decode)))
    family.vectors_by_m.insert(family.vectors_by_m.end(), {2, 2});
  family.large_block = family.block;
  family.block.block_rows = 64;
  family.large_block.block_rows = 128;
  return family;
}

/// The tile whose tasks may each take one segment of K. Blocks of many rows are cut down first.
Tiling smallest_block(const Tiling& tiling) {
  if (tiling.block_rows == tiling.rows) return tiling;
  Tiling smallest = tiling;
  smallest.panels = 1;
  smallest.rows = std::max(tiling.rows, 8);
  smallest.block_rows = std::max(tiling.rows, 16);
  smallest.vectors = tiling.decode == Decode::tile ? 2 : 1;
  return smallest;
}

int segment_chunks(const GemmSpec& spec, const Tiling& tiling, Isa isa) {
  const std::int64_t cols = std::int64_t{smallest_block(tiling).vectors} * isa.lanes();
  const std::int64_t segments = ceil_div(kWantedTasks, ceil_div(spec.n, cols));
  return static_cast<int>(std::max(ceil_div(spec.k, segments * kChunk), kLeastSegmentChunks));
}

/// Completes a register tile that has all of a call's rows.
Tiling few_rows_tiling(const GemmSpec& spec, Tiling tiling, Isa isa) {
  tiling.block_rows = tiling.rows;
  const int sums = tiling.rows * tiling.vectors;
  const bool has_fp4 = is_fp4(spec.b.element());
  if (isa.is_for_zen() && tiling.decode == Decode::dot) {
    // One stream is the fastest from memory, if its sums are enough to hide a dot product's
    // latency.
    if (tiling.rows <= 2) tiling.streams = tiling.rows;
    if (sums <= 2 * kFewSums) tiling.sets = tiling.rows == 1 && !has_fp4 ? 4 : 2;
  } else if (isa.is_for_zen() && multiplies_integers(tiling.decode)) {
    if (tiling.rows <= 2) tiling.streams = 1;
  } else if (is_fp8(spec.b.element()) && sums <= kFewSums) {
    // FP4 needs no second set: its K blocks are so short that the CPU overlaps one with the next.
    tiling.sets = 2;
  }
  return tiling;
}

/// In order of the M that they suit.
std::vector<Tiling> tilings_of(const GemmSpec& spec, Decode decode, Isa isa) {
  const Family family = isa.has_avx512 ? avx512_family(decode, spec.b, isa) : avx2_family(decode);
  std::vector<Tiling> tilings;
  for (const int vectors : family.vectors_by_m) {
    const int rows = static_cast<int>(tilings.size()) + 1;
    tilings.push_back(
        few_rows_tiling(spec, {.decode = decode, .rows = rows, .vectors = vectors}, isa));
  }
  // Folding costs two multiplies for each decoded vector, which a dozen rows do not win back. The
  // activations must have no scales: either scale may be extreme while their product is not.
  const bool folds_e8m0 =
      decode == Decode::table && spec.b.scale_type() == e8m0 && !spec.a.scaled();
  if (folds_e8m0) tilings.emplace_back(family.block).block_rows = 3 * family.block.rows;
  for (const Tiling& block : {family.block, family.large_block})
    tilings.emplace_back(block).folds_e8m0 = folds_e8m0;
  for (Tiling& tiling : tilings) {
    tiling.decode = decode;
    tiling.segment_chunks = segment_chunks(spec, tiling, isa);
  }
  // The large block is for calls that have tasks enough, and its stack has no room for totals.
  tilings.back().segment_chunks = static_cast<int>(ceil_div(spec.k, kChunk));
  return tilings;
}

/// f16 and f32 would lose bits as bf16, so they are multiplied as f32.
bool fits_bf16(const GemmSpec& spec) {
  const auto fits = [](const Format& format) {
    return format.scaled() || format.element() == bf16;
  };
  return fits(spec.a) && fits(spec.b);
}

/// The decoder that leaves f32, on any vendor's chips.
Decode float_decode(const Format& weights) {
  if (!weights.scaled()) return Decode::plain;
  return is_fp4(weights.element()) ? Decode::table : Decode::half;
}

/// The decoders that multiply in vector registers, as opposed to AMX. The chip's best comes first.
std::vector<Decode> vector_decodes(const GemmSpec& spec, Isa isa, Chip chip) {
  if (is_fp4(spec.a.element()) || is_int8(spec.a.element())) {
    if (chip.has_vnni && !isa.has_vnni) return {Decode::vnni, Decode::integer};
    return {Decode::integer};
  }
  if (isa.has_bf16_dot && fits_bf16(spec)) return {Decode::dot};
  // Only Intel has AMX, and `shift` is slow there.
  if (!is_fp8(spec.b.element()) || isa.has_amx) return {float_decode(spec.b)};
  if (chip.is_amd) return {Decode::shift, Decode::half};
  return {Decode::half, Decode::shift};
}

/// AMD's tiling for one row of floats on FP4. With more rows, shifting saves no more than the rows'
/// scales cost.
std::optional<Tiling> fp4_shift_tiling(const GemmSpec& spec, Isa isa) {
  if (isa.has_avx512 || !is_fp4(spec.b.element()) || spec.a.scaled()) return std::nullopt;
  Tiling tiling{.decode = Decode::shift, .vectors = 3, .sets = 2};
  tiling.segment_chunks = segment_chunks(spec, tiling, isa);
  return tiling;
}

std::vector<Tiling> amx_tilings(const GemmSpec& spec, Isa isa) {
  if (!isa.has_amx || !fits_bf16(spec)) return {};
  return tilings_of(spec, Decode::tile, isa);
}

}  // namespace

std::vector<Tiling> candidate_tilings(const GemmSpec& spec, Isa isa, Chip chip) {
  std::vector<Tiling> tilings;
  for (const Decode decode : vector_decodes(spec, isa, chip)) {
    std::ranges::copy(tilings_of(spec, decode, isa), std::back_inserter(tilings));
  }
  if (const auto shift = fp4_shift_tiling(spec, isa)) tilings.push_back(*shift);
  // Intel's dot products may be no quicker than its FMAs, so there `tune` gets both.
  if (isa.has_amx && tilings.front().decode == Decode::dot) {
    std::ranges::copy(tilings_of(spec, float_decode(spec.b), isa), std::back_inserter(tilings));
  }
  std::ranges::copy(amx_tilings(spec, isa), std::back_inserter(tilings));
  return tilings;
}

std::vector<Tiling> chosen_tilings(const GemmSpec& spec, Isa isa, Chip chip) {
  std::vector<Tiling> tilings = tilings_of(spec, vector_decodes(spec, isa, chip).front(), isa);
  if (const auto shift = fp4_shift_tiling(spec, isa); shift && chip.is_amd) {
    tilings.front() = *shift;
  }
  if (const std::vector<Tiling> amx = amx_tilings(spec, isa); !amx.empty()) {
    std::erase_if(tilings, [](const Tiling& tiling) { return tiling.block_rows > tiling.rows; });
    tilings.insert(tilings.end(), amx.begin(), amx.end());
  } else if (spec.n < kLeastLargeN && !isa.is_for_zen()) {
    tilings.pop_back();
  }
  return tilings;
}

// The costs were measured on Zen 3 or Zen 4, and rounded up. Those of AMX are assumed to be the
// same.
std::vector<Split> splits_of(const GemmSpec& spec, const Tiling& tiling) {
  const bool has_many_tiles = tiling.block_rows > tiling.rows;
  std::vector<Split> splits{{.tiling = tiling}};
  if (has_many_tiles) {
    Tiling finer = tiling;
    finer.panels = 1;
    finer.vectors = 2;
    finer.block_rows = std::min(tiling.block_rows, 64);
    splits.push_back({.tiling = finer, .cost = 110});
  }
  Tiling narrowest = smallest_block(tiling);
  if (!has_many_tiles) narrowest.vectors = 1;
  splits.push_back({.tiling = narrowest, .cost = 145});
  if (std::int64_t{tiling.segment_chunks} * kChunk < spec.k) {
    Tiling along_k = smallest_block(tiling);
    along_k.splits_k = true;
    splits.push_back({.tiling = along_k, .cost = has_many_tiles ? 150 : 110});
  }
  return splits;
}

}  // namespace blockjit::x86
