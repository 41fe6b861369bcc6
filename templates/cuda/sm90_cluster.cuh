// A cluster is kClusterBlocks consecutive thread blocks that run at the same time, and can write to
// one another's shared memory.

INLINE u32 cluster_rank() { return blockIdx.x % kClusterBlocks; }

// Where the block of rank `rank` has the variable that this block has at `address`.
INLINE u32 address_in_block(u32 address, u32 rank) {
  u32 remote;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(remote) : "r"(address), "r"(rank));
  return remote;
}

// Returns once every block of the cluster has initialized its barriers. All threads must call it.
INLINE void wait_for_cluster_to_start() {
  if constexpr (kClusterBlocks > 1) {
    asm volatile(
        "fence.mbarrier_init.release.cluster; barrier.cluster.arrive.relaxed.aligned;"
        "barrier.cluster.wait.aligned;" ::
            : "memory");
  }
}

INLINE void arrive_in_block(Barrier& barrier, u32 rank) {
  asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(
                   address_in_block(barrier.address(), rank))
               : "memory");
}

// Like load_box, but one read of the L2 cache fills the same place in every block of the cluster,
// and reports to each block's own `barrier`.
INLINE void multicast_box(void* to, const TensorMap& map, int row, int col, Barrier& barrier) {
  constexpr u16 kEveryBlock = (1 << kClusterBlocks) - 1;
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
      ".multicast::cluster [%0], [%1, {%2, %3}], [%4], %5;" ::"r"(shared_address(to)),
      "l"(&map), "r"(col), "r"(row), "r"(barrier.address()), "h"(kEveryBlock)
      : "memory");
}

// Writes four floats at `to` in the block of rank `rank`, and reports their 16 bytes to that
// block's `barrier`.
INLINE void send_to_block(u32 rank, float4& to, const float (&values)[4], Barrier& barrier) {
  asm volatile(
      "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.f32"
      " [%0], {%1, %2, %3, %4}, [%5];" ::"r"(address_in_block(shared_address(&to), rank)),
      "f"(values[0]), "f"(values[1]), "f"(values[2]), "f"(values[3]),
      "r"(address_in_block(barrier.address(), rank))
      : "memory");
}

// Returns once the first phase of a barrier has ended, and what other blocks sent to it is visible.
INLINE void wait_for_other_blocks(Barrier& barrier) {
  asm volatile(
      "{ .reg .pred p; AGAIN: mbarrier.try_wait.parity.acquire.cluster.shared::cta.b64 p, [%0], 0;"
      "@!p bra AGAIN; }" ::"r"(barrier.address())
      : "memory");
}
