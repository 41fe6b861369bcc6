#include "codegen/x86/weights.hpp"

namespace blockjit::x86 {
namespace {

// Lines that are wanted soon go to L1. A tile of few rows, which consumes weights as fast
// as memory gives them, and row-major weights, whose rows can share cache sets, do better with a
// long lead into L2. FP4's shifts are bound by decoding, however few the rows.
bool prefetches_to_l1(const Geometry& geometry) {
  if (geometry.placement != Placement::packed) return false;
  return geometry.tiling.rows > (geometry.wide() ? 4 : 2) || (geometry.fp4() && geometry.shifts());
}

/// An address can scale its index by 8, but not by 16.
constexpr Reg64 kTwiceIndex = r15;

}  // namespace

RegExp WeightSource::in_strip(int index) const {
  const int offset = index * geometry.vector_bytes();
  return (geometry.wide() ? kTwiceIndex : kIndex) * kYmmLanes + offset;
}

void WeightSource::follow_index() const {
  if (geometry.wide()) as.lea(kTwiceIndex, ptr[kIndex + kIndex]);
}

void WeightSource::load_strip_registers(const RegExp& pointers, int bytes_per_col) const {
  const RegExp panel = at_panel(pointers, bytes_per_col, rax);
  for (int strip = 0; strip < geometry.strips(); ++strip) {
    const int entry = strip * geometry.strip_cols() * bytes_per_col;
    as.mov(strip_register(strip), ptr[panel + entry]);
  }
}

int WeightSource::lead() const {
  const int to_l2 = geometry.lanes_along_k() ? 1536 : 3072 / geometry.lanes();
  return std::min(geometry.padded_row_bytes(), prefetches_to_l1(geometry) ? 128 : to_l2);
}

void WeightSource::prefetch(const RegExp& line) const {
  if (prefetches_to_l1(geometry)) {
    as.prefetcht0(ptr[line]);
  } else {
    as.prefetcht1(ptr[line]);
  }
}

void WeightSource::compare_lead_with_end() const {
  as.cmp(frame.start, geometry.padded_row_bytes() - lead());
}

}  // namespace blockjit::x86
