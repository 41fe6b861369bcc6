#include "codegen/x86/weights.hpp"

namespace blockjit::x86 {
namespace {

// A kernel that is bound by arithmetic prefetches a short way ahead, into L1. That includes FP4's
// `shift`, which is bound by decoding. Two kinds do better with a long lead, into L2: those with
// few rows, which use weights as fast as memory gives them, and those that read in place, whose
// rows may compete for the same L1 sets.
bool prefetches_to_l1(const Geometry& geometry) {
  if (geometry.placement != RouteName::packed) return false;
  return geometry.tiling.rows > (geometry.isa.has_avx512 ? 4 : 2) ||
         (geometry.loop.has_fp4_weights && geometry.loop.uses_shifts);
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
  int to_l2 = geometry.loop.lanes_along_k ? 1536 : 3072 / geometry.isa.lanes();
  // Transposing reads a whole chunk at once, so what it prefetches must lie in a later one.
  if (geometry.placement != RouteName::packed)
    to_l2 = std::max(to_l2, geometry.weight_row.bytes_for(kChunk));
  return std::min(geometry.weight_row.padded_bytes, prefetches_to_l1(geometry) ? 128 : to_l2);
}

void WeightSource::prefetch(const RegExp& line) const {
  if (prefetches_to_l1(geometry)) {
    as.prefetcht0(ptr[line]);
  } else {
    as.prefetcht1(ptr[line]);
  }
}

void WeightSource::compare_lead_with_end() const {
  as.cmp(frame.start, geometry.weight_row.padded_bytes - lead());
}

}  // namespace blockjit::x86
