// Hopper's tensor-core instruction. The four warps of a warpgroup issue it together, and it runs in
// the background: 64 tall rows by all the wide ones, over a *slab* of 32 bytes of K.
//
// The constants give WGMMA_OPERANDS and WGMMA_SUMS, since an asm cannot take an array.

// One band's share of Accumulators.
using Sums = float[kGroups][4];

// Describes an operand in shared memory: rows of 128 bytes, in TMA's 128-byte swizzle.
INLINE u64 descriptor(const u8* rows) {
  constexpr int kUnit = 16;  // Addresses and strides count this many bytes.
  constexpr u64 kSwizzle128 = u64{1} << 62;
  constexpr u64 kStrideOf8Rows = u64{8 * 128 / kUnit} << 32;
  constexpr u64 kUnusedLeadingStride = u64{1} << 16;
  return kSwizzle128 | kStrideOf8Rows | kUnusedLeadingStride |
         shared_address(rows) % (1 << 18) / kUnit;
}

// What moves a descriptor along K by one slab.
constexpr u64 kNextSlab = 32 / 16;

// Must come between a thread's writes to registers and the products that read them.
INLINE void begin_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

// The products that were issued since the last call become one batch.
INLINE void commit_products() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

// Waits until only the latest batch may still be running.
INLINE void wait_for_earlier_products() {
  asm volatile("wgmma.wait_group.sync.aligned 1;" ::: "memory");
}

// Waits for every batch. Naming the sums keeps the compiler from reading them any sooner.
INLINE void wait_for_products(Sums& sums) {
  asm volatile("wgmma.wait_group.sync.aligned 0;" : WGMMA_SUMS(sums)::"memory");
}

// When the tall operand is in registers, it is decoded a *chunk* of K at a time. A lane holds, of
// one row, values 2t and 2t + 1 of every 8, where t is the lane's place in its quad.
constexpr int kChunk = 32;
struct Chunk {
  u32 pairs[kChunk / 8];
};
