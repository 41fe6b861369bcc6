// Branches, exits and barriers.

#include "tests/cuda_sim/instructions/lanewise.hpp"
#include "tests/cuda_sim/machine/block.hpp"

namespace cuda_sim {
namespace {

Action bra(Decoder& d) {
  d.take("uni");
  return [label = d.label()](Warp& warp, LaneMask lanes) { warp.jump(lanes, label); };
}

Action brx(Decoder& d) {
  d.take("uni");
  const Slot index = d.source();
  return [index, labels = d.branch_targets()](Warp& warp, LaneMask lanes) {
    std::vector<LaneMask> takers(labels.size());
    for_lanes(lanes, [&](int lane) {
      const uint32_t choice = warp.reg(index)[lane];
      if (choice >= labels.size()) {
        warp.fault(lane, CUDA_ERROR_INVALID_PC, join("target ", choice, " of ", labels.size()));
      }
      takers[choice] |= 1U << lane;
    });
    for (size_t i = 0; i < labels.size(); ++i) {
      if (takers[i] != 0) warp.jump(takers[i], labels[i]);
    }
  };
}

Action ret(Decoder& d) {
  d.take("uni");
  return [](Warp& warp, LaneMask lanes) { warp.exit(lanes); };
}

Action trap(Decoder&) {
  return [](Warp& warp, LaneMask lanes) {
    warp.fault(std::countr_zero(lanes), CUDA_ERROR_LAUNCH_FAILED, "trap");
  };
}

Action nanosleep(Decoder& d) {
  d.require("u32");
  d.source();
  return no_action();
}

Action warp_barrier(Decoder& d) {
  const Slot members = d.source();
  d.meet(Meeting::kAtAnyWarpBarrier, members);
  return [=](Warp& warp, LaneMask lanes) { warp.synchronize(lanes, members, lanes); };
}

struct BarrierOperands {
  Slot number;
  Slot threads;  // kSinkSlot for the whole block.

  explicit BarrierOperands(Decoder& d)
      : number(d.source()),
        threads(d.has_operand() && !d.next_is_predicate() ? d.source() : kSinkSlot) {}

  // Returns the barrier's number.
  int arrive(Warp& warp, LaneMask lanes) const {
    const int lane = std::countr_zero(lanes);
    const uint32_t which = warp.reg(number)[lane];
    const uint32_t expected = threads == kSinkSlot ? 0 : warp.reg(threads)[lane];
    if (which >= Block::kBarriers || expected % kLanes != 0) {
      warp.fault(lane, CUDA_ERROR_ILLEGAL_INSTRUCTION,
                 join("there is no barrier ", which, " for ", expected, " threads"));
    }
    Block::Barrier& barrier = warp.block().barrier(which);
    barrier.expected = expected;
    warp.order().release(lanes, barrier.arrivals);
    return which;
  }
};

Action barrier_sync(Decoder& d) {
  return [operands = BarrierOperands(d)](Warp& warp, LaneMask lanes) {
    const int number = operands.arrive(warp, lanes);
    warp.wait_at(lanes, number);
    // A counted barrier must not gather more threads than its count.
    if (operands.threads != kSinkSlot) warp.block().try_release(number);
  };
}

Action barrier_arrive(Decoder& d) {
  d.meet(Meeting::kHere);
  return [operands = BarrierOperands(d)](Warp& warp, LaneMask lanes) {
    const int number = operands.arrive(warp, lanes);
    warp.block().barrier(number).passed += kLanes;
    warp.block().try_release(number);
  };
}

Action barrier_reduce(Decoder& d) {
  enum Op { kCount, kAll, kAny };
  const int op = d.require_any({"popc", "and", "or"});
  d.require(op == kCount ? "u32" : "pred");
  const Slot dest = d.dest();
  const BarrierOperands operands(d);
  const Predicate vote = d.predicate();
  return [=](Warp& warp, LaneMask lanes) {
    const int number = operands.arrive(warp, lanes);
    Block::Barrier& barrier = warp.block().barrier(number);
    barrier.voters += std::popcount(lanes);
    barrier.votes += std::popcount(lanes & warp.test(vote));
    barrier.on_release.emplace_back([=, &warp](const Block::Barrier& full) {
      if (op == kCount) {
        for_lanes(lanes, [&](int lane) { warp.reg(dest)[lane] = full.votes; });
      } else {
        const bool result = op == kAll ? full.votes == full.voters : full.votes != 0;
        warp.set_predicate(dest, lanes, result ? kAllLanes : 0);
      }
    });
    warp.wait_at(lanes, number);
  };
}

// `bar` is `barrier.aligned`: all of a warp must reach the same instruction.
template <bool kAligned>
Action barrier(Decoder& d) {
  d.take("cta");
  if (d.take("aligned") || kAligned) d.meet(Meeting::kHere);
  constexpr std::array kForms{barrier_sync, barrier_arrive, barrier_reduce};
  return kForms[d.require_any({"sync", "arrive", "red"})](d);
}

}  // namespace

std::span<const Row> control_rows() {
  static constexpr auto kRows = std::to_array<Row>({
      {"bra", bra},
      {"brx.idx", brx},
      {"ret", ret},
      {"exit", ret},
      {"trap", trap},
      {"brkpt", trap},
      {"nanosleep", nanosleep},
      {"bar.warp.sync", warp_barrier},
      {"bar", barrier<true>},
      {"barrier", barrier<false>},
  });
  return kRows;
}

}  // namespace cuda_sim
