// What joins a block to the others of its cluster, and a kernel to the one before it.

#include "tests/cuda_sim/machine/cluster.hpp"

#include <cstring>

#include "tests/cuda_sim/instructions/lanewise.hpp"

namespace cuda_sim {
namespace {

Action mapa(Decoder& d) {
  d.require_sm(90);
  d.require("shared::cluster");
  d.require("u32");
  return lanewise<2>(d, [](uint64_t address, uint64_t rank) {
    return (address & Cluster::kOffsetMask) | (static_cast<uint32_t>(rank) + 1)
                                                  << Cluster::kRankShift;
  });
}

// A thread counts as arrived only once it waits, so nothing may lie between the two.
Action arrive(Decoder& d) {
  d.require_sm(90);
  const bool is_relaxed = d.take_any({"release", "relaxed"}) == 1;
  if (d.take("aligned")) d.meet(Meeting::kHere);
  return [=](Warp& warp, LaneMask lanes) {
    warp.order().arrive(lanes, is_relaxed, warp.block().cluster().arrivals());
  };
}

Action wait(Decoder& d) {
  d.take("acquire");
  if (d.take("aligned")) d.meet(Meeting::kHere);
  return [](Warp& warp, LaneMask lanes) { warp.wait_at(lanes, Block::kClusterBarrier); };
}

Action init_fence(Decoder& d) {
  d.require("release");
  d.require("cluster");
  return [](Warp& warp, LaneMask lanes) { warp.order().barrier_init_fence(lanes); };
}

// The words land only when a thread waits for them.
Action store_async(Decoder& d) {
  d.require_sm(90);
  d.take("weak");
  for (const char* modifier : {"shared::cluster", "mbarrier::complete_tx::bytes", "v4"})
    d.require(modifier);
  if (d.type().bytes() != 4) d.reject("unknown type");
  const Address to = d.address();
  const std::vector<Slot> sources = d.sources(4);
  return [=, at = d.address()](Warp& warp, LaneMask lanes) {
    for_lanes(lanes, [&](int lane) {
      std::array<uint32_t, 4> words;
      for (size_t i = 0; i < words.size(); ++i) words[i] = warp.reg(sources[i])[lane];
      const ClusterPlace place(warp, lane, to);
      const ClusterPlace barrier(warp, lane, at);
      if (place.block != barrier.block)
        warp.fault(lane, CUDA_ERROR_ILLEGAL_INSTRUCTION, "the mbarrier is in another block");
      uint8_t* const bytes = place.bytes(warp, lane, sizeof words, sizeof words);
      place.receive(warp, lane, Access::kRemoteWrite, sizeof words,
                    barrier.barrier(warp, 1U << lane),
                    [=] { std::memcpy(bytes, words.data(), sizeof words); });
    });
  };
}

// Kernels run one after another, so this only checks that each thread waits.
Action griddepcontrol(Decoder& d) {
  d.require_sm(90);
  if (d.require_any({"launch_dependents", "wait"}) == 0) return no_action();
  return [](Warp& warp, LaneMask lanes) { warp.wait_for_previous_kernel(lanes); };
}

}  // namespace

std::span<const Row> cluster_rows() {
  static constexpr auto kRows = std::to_array<Row>({
      {"mapa", mapa},
      {"barrier.cluster.arrive", arrive},
      {"barrier.cluster.wait", wait},
      {"fence.mbarrier_init", init_fence},
      {"st.async", store_async},
      {"griddepcontrol", griddepcontrol},
  });
  return kRows;
}

}  // namespace cuda_sim
