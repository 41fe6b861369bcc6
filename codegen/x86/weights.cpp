#include "codegen/x86/weights.hpp"

#include <optional>

namespace blockjit::x86 {
namespace {

/// How far ahead of the loads the weights are prefetched, in bytes of a row, and into which cache.
struct Prefetching {
  int lead;
  bool to_l1;
};

// Zen 5 is fastest with about 6 KiB on their way straight into L1. Rows that are transposed are too
// many for that, unless the kernel is slow enough to need only a short lead.
std::optional<Prefetching> prefetching_on_zen(const Geometry& geometry) {
  constexpr int kBytesInFlight = 6144;
  const MainLoopShape& loop = geometry.loop;
  if (loop.lanes_along_k) return {{kBytesInFlight / kYmmLanes, true}};
  if (geometry.placement == RouteName::packed)
    return {{kBytesInFlight / geometry.map.panel_cols, true}};
  if (geometry.tiling.rows <= 2 || loop.has_many_tiles) return std::nullopt;
  return {{std::max(256, 2 * geometry.weight_row.bytes_for(kChunk)), true}};
}

// A kernel that is bound by arithmetic prefetches a short way ahead, into L1. That includes FP4's
// `shift`, which is bound by decoding. Two kinds do better with a long lead, into L2: those with
// few rows, which use weights as fast as memory gives them, and those that read in place, whose
// rows may compete for the same L1 sets.
Prefetching prefetching_of(const Geometry& geometry) {
  if (const auto own = prefetching_on_zen(geometry); own && geometry.isa.is_for_zen()) return *own;
  const MainLoopShape& loop = geometry.loop;
  const int to_l2 = loop.lanes_along_k ? 1536 : 3072 / geometry.isa.lanes();
  // Transposing reads a whole chunk at once, so what it prefetches must lie in a later one.
  if (geometry.placement != RouteName::packed)
    return {std::max(to_l2, geometry.weight_row.bytes_for(kChunk)), false};
  const bool is_bound_by_arithmetic = geometry.tiling.rows > (geometry.isa.has_avx512 ? 4 : 2) ||
                                      (loop.has_fp4_weights && loop.uses_shifts);
  return {is_bound_by_arithmetic ? 128 : to_l2, is_bound_by_arithmetic};
}

/// An address can scale its index by 8, but not by 16.
constexpr Reg64 kTwiceIndex = r15;

}  // namespace

RegExp WeightSource::in_strip(int index) const {
  const int offset = index * geometry.isa.vector_bytes();
  return (geometry.isa.has_avx512 ? kTwiceIndex : kIndex) * kYmmLanes + offset;
}

void WeightSource::follow_index() const {
  if (geometry.isa.has_avx512) as.lea(kTwiceIndex, ptr[kIndex + kIndex]);
}

void WeightSource::load_strip_registers(const RegExp& pointers, int bytes_per_col) const {
  const RegExp panel = at_panel(pointers, bytes_per_col, rax);
  for (int strip = 0; strip < geometry.loop.strips; ++strip) {
    const int entry = strip * geometry.map.strip_cols * bytes_per_col;
    as.mov(strip_register(strip), ptr[panel + entry]);
  }
}

int WeightSource::lead() const {
  return std::min(geometry.weight_row.padded_bytes, prefetching_of(geometry).lead);
}

void WeightSource::prefetch(const RegExp& line) const {
  if (prefetching_of(geometry).to_l1) {
    as.prefetcht0(ptr[line]);
  } else {
    as.prefetcht1(ptr[line]);
  }
}

void WeightSource::compare_lead_with_end(int further) const {
  as.cmp(frame.start, geometry.weight_row.padded_bytes - lead() - further);
}

}  // namespace blockjit::x86
