// mbarrier, and the fence between threads' writes and TMA.

#include "tests/cuda_sim/instructions/lanewise.hpp"
#include "tests/cuda_sim/machine/cluster.hpp"

namespace cuda_sim {
namespace {

void take_modifiers(Decoder& d, bool is_remote = false) {
  d.require_sm(90);
  d.take_any({"release", "acquire", "relaxed"});
  d.take_any({"cta", "cluster"});
  if (!is_remote) d.require_any({"shared", "shared::cta"});
  d.require("b64");
}

int64_t count_in(Warp& warp, Slot slot, int lane, int64_t least) {
  const int64_t count = static_cast<uint32_t>(warp.reg(slot)[lane]);
  if (count < least || count > MemoryBarrier::kMostCount) {
    warp.fault(lane, CUDA_ERROR_ILLEGAL_INSTRUCTION,
               join("a count of ", count, " is out of range"));
  }
  return count;
}

Action init(Decoder& d) {
  take_modifiers(d);
  const Address address = d.address();
  return [=, count = d.source()](Warp& warp, LaneMask lanes) {
    for_lanes(lanes, [&](int lane) {
      warp.memory(Space::kShared, address, lane, 8, 8, Access::kWrite);
      warp.block().memory_barriers().insert_or_assign(
          warp.locate(address, lane), MemoryBarrier(count_in(warp, count, lane, 1)));
    });
  };
}

Action invalidate(Decoder& d) {
  take_modifiers(d);
  return [address = d.address()](Warp& warp, LaneMask lanes) {
    for_lanes(lanes, [&](int lane) {
      static_cast<void>(warp.memory_barrier(address, lane));  // It must be one.
      warp.block().memory_barriers().erase(warp.locate(address, lane));
    });
  };
}

Action expect_tx(Decoder& d) {
  take_modifiers(d);
  const Address address = d.address();
  return [=, bytes = d.source()](Warp& warp, LaneMask lanes) {
    for_lanes(lanes, [&](int lane) {
      warp.memory_barrier(address, lane).add_bytes(count_in(warp, bytes, lane, 0));
    });
  };
}

Action arrive(Decoder& d) {
  const bool expects = d.take("expect_tx");
  const bool is_remote = d.take("shared::cluster");
  take_modifiers(d, is_remote);
  if (d.dest() != kSinkSlot) d.reject("a state, which is not simulated,");
  const Address address = d.address();
  const Slot bytes = expects ? d.source() : kSinkSlot;
  return [=](Warp& warp, LaneMask lanes) {
    for_lanes(lanes, [&](int lane) {
      MemoryBarrier& barrier = is_remote ? ClusterPlace(warp, lane, address).barrier(warp, lane)
                                         : warp.memory_barrier(address, lane);
      if (!barrier.takes_arrivals()) {
        warp.fault(lane, CUDA_ERROR_ILLEGAL_INSTRUCTION,
                   "an arrival too many at an mbarrier that " + barrier.describe());
      }
      if (expects) barrier.add_bytes(count_in(warp, bytes, lane, 0));
      barrier.add_arrivals(-1);
    });
    // Whoever waited for this may now run ahead, and spoil what this warp still needs.
    if (!expects) warp.pause(lanes);
  };
}

// A GPU may give up after a while, and the caller then asks again. This never does.
Action try_wait(Decoder& d) {
  d.require("parity");
  take_modifiers(d);
  const Slot done = d.dest();
  const Address address = d.address();
  return [=, parity = d.source()](Warp& warp, LaneMask lanes) {
    LaneMask waiting = 0;
    for_lanes(lanes, [&](int lane) {
      const bool odd_phase = (warp.reg(parity)[lane] & 1) != 0;
      if (!warp.memory_barrier(address, lane).has_ended(odd_phase)) waiting |= 1U << lane;
    });
    warp.set_predicate(done, lanes, kAllLanes);
    if (waiting != 0) warp.retry(waiting);
  };
}

Action arrive_after_copies(Decoder& d) {
  const bool is_counted = d.take("noinc");
  take_modifiers(d);
  return [=, address = d.address()](Warp& warp, LaneMask lanes) {
    for_lanes(lanes, [&](int lane) {
      MemoryBarrier& barrier = warp.memory_barrier(address, lane);
      AsyncCopies& copies = warp.copies(lane);
      if (!is_counted) barrier.add_arrivals(1);
      barrier.defer([&barrier, &copies, issued = copies.issued()] {
        copies.finish_first(issued);
        barrier.add_arrivals(-1);
      });
    });
  };
}

Action proxy_fence(Decoder& d) {
  d.require_sm(90);
  d.take("shared::cta");
  return [](Warp& warp, LaneMask lanes) {
    for_lanes(lanes, [&](int lane) { warp.block().proxy_fences().fence(warp.thread(lane)); });
  };
}

}  // namespace

std::span<const Row> memory_barrier_rows() {
  static constexpr auto kRows = std::to_array<Row>({
      {"mbarrier.init", init},
      {"mbarrier.inval", invalidate},
      {"mbarrier.expect_tx", expect_tx},
      {"mbarrier.arrive", arrive},
      {"mbarrier.try_wait", try_wait},
      {"cp.async.mbarrier.arrive", arrive_after_copies},
      {"fence.proxy.async", proxy_fence},
  });
  return kRows;
}

}  // namespace cuda_sim
