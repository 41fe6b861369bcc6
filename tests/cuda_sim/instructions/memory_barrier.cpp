// mbarrier, and the fence between threads' writes and TMA.

#include "tests/cuda_sim/instructions/lanewise.hpp"
#include "tests/cuda_sim/machine/cluster.hpp"

namespace cuda_sim {
namespace {

// Returns whether the operation is relaxed.
bool take_modifiers(Decoder& d, bool is_remote = false) {
  d.require_sm(90);
  d.take_any({"cta", "cluster"});
  if (!is_remote) d.require_any({"shared", "shared::cta"});
  d.require("b64");
  return d.take_any({"relaxed", "release", "acquire"}) == 0;
}

// Calls visit(barrier, its lanes) for each mbarrier that the lanes name.
template <class F>
void for_barriers(Warp& warp, LaneMask lanes, const Address& address, bool is_remote, F visit) {
  while (lanes != 0) {
    const int first = std::countr_zero(lanes);
    const uint64_t at = warp.locate(address, first);
    LaneMask alike = 0;
    for_lanes(lanes,
              [&](int lane) { alike |= LaneMask{warp.locate(address, lane) == at} << lane; });
    const ClusterPlace place =
        is_remote ? ClusterPlace(warp, first, address) : ClusterPlace(warp.block(), at);
    visit(place.barrier(warp, alike), alike);
    lanes &= ~alike;
  }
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
      constexpr uint32_t kBytes = MemoryBarrier::kBytes;
      const uint64_t at = warp.locate(address, lane);
      Block& block = warp.block();
      warp.memory_at(Space::kShared, at, lane, kBytes, kBytes, Access::kWrite);
      block.races().note(warp, 1U << lane, Access::kWrite, at, kBytes);
      block.memory_barriers().insert_or_assign(
          at, MemoryBarrier(count_in(warp, count, lane, 1), block.cluster().new_timeline()));
    });
  };
}

Action invalidate(Decoder& d) {
  take_modifiers(d);
  return [address = d.address()](Warp& warp, LaneMask lanes) {
    for_barriers(warp, lanes, address, false, [&](MemoryBarrier&, LaneMask alike) {
      warp.block().memory_barriers().erase(warp.locate(address, std::countr_zero(alike)));
    });
  };
}

Action expect_tx(Decoder& d) {
  take_modifiers(d);
  const Address address = d.address();
  return [=, bytes = d.source()](Warp& warp, LaneMask lanes) {
    for_barriers(warp, lanes, address, false, [&](MemoryBarrier& barrier, LaneMask alike) {
      for_lanes(alike, [&](int lane) { barrier.add_bytes(count_in(warp, bytes, lane, 0)); });
    });
  };
}

Action arrive(Decoder& d) {
  const bool expects = d.take("expect_tx");
  const bool is_remote = d.take("shared::cluster");
  const bool is_relaxed = take_modifiers(d, is_remote);
  if (d.dest() != kSinkSlot) d.reject("a state, which is not simulated,");
  const Address address = d.address();
  const Slot bytes = expects ? d.source() : kSinkSlot;
  return [=](Warp& warp, LaneMask lanes) {
    for_barriers(warp, lanes, address, is_remote, [&](MemoryBarrier& barrier, LaneMask alike) {
      warp.order().arrive(alike, is_relaxed, barrier.released());
      for_lanes(alike, [&](int lane) {
        if (!barrier.takes_arrivals()) {
          warp.fault(lane, CUDA_ERROR_ILLEGAL_INSTRUCTION,
                     "an arrival too many at an mbarrier that " + barrier.describe());
        }
        if (expects) barrier.add_bytes(count_in(warp, bytes, lane, 0));
        barrier.add_arrivals(-1);
      });
    });
    // Whoever waited for this may now run ahead, and spoil what this warp still needs.
    if (!expects) warp.pause(lanes);
  };
}

// A GPU may give up after a while, and the caller then asks again. This never does.
Action try_wait(Decoder& d) {
  d.require("parity");
  const bool is_relaxed = take_modifiers(d);
  const Slot done = d.dest();
  const Address address = d.address();
  const Slot parity = d.source();
  if (d.has_operand()) d.source();  // How long to try.
  return [=](Warp& warp, LaneMask lanes) {
    LaneMask waiting = 0;
    for_barriers(warp, lanes, address, false, [&](MemoryBarrier& barrier, LaneMask alike) {
      for_lanes(alike, [&](int lane) {
        if (!barrier.has_ended((warp.reg(parity)[lane] & 1) != 0)) waiting |= 1U << lane;
      });
      const LaneMask passed = alike & ~waiting;
      if (passed != 0 && !is_relaxed) warp.order().acquire(passed, barrier.ended());
    });
    warp.set_predicate(done, lanes, kAllLanes);
    if (waiting != 0) warp.retry(waiting);
  };
}

Action arrive_after_copies(Decoder& d) {
  const bool is_counted = d.take("noinc");
  take_modifiers(d);
  return [=, address = d.address()](Warp& warp, LaneMask lanes) {
    const Timeline timeline = warp.order().timeline(WarpOrder::kCopies);
    const Time time = warp.order().tick();
    for_barriers(warp, lanes, address, false, [&](MemoryBarrier& barrier, LaneMask alike) {
      for_lanes(alike, [&](int lane) {
        AsyncCopies& copies = warp.copies(lane);
        if (!is_counted) barrier.add_arrivals(1);
        barrier.defer([=, &barrier, &copies, issued = copies.issued()] {
          copies.finish_first(issued);
          barrier.released().learn(timeline, 1U << lane, time);
          barrier.add_arrivals(-1);
        });
      });
    });
  };
}

Action proxy_fence(Decoder& d) {
  d.require_sm(90);
  d.take_any({"shared::cta", "shared::cluster"});
  return [](Warp& warp, LaneMask lanes) { warp.order().proxy_fence(lanes); };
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
