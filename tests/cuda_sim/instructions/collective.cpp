// Shuffles, votes and reductions among the lanes of a member mask.

#include "tests/cuda_sim/instructions/lanewise.hpp"

namespace cuda_sim {
namespace {

Slot member_mask(Decoder& d) {
  const Slot members = d.source();
  d.meet(Meeting::kHere, members);
  return members;
}

// The lanes that take part together with `lane`.
LaneMask partners(Warp& warp, Slot members, LaneMask lanes, int lane) {
  const LaneMask mask = warp.reg(members)[lane];
  if ((mask >> lane & 1) == 0) {
    warp.fault(lane, CUDA_ERROR_ILLEGAL_INSTRUCTION,
               join("lane ", lane, " is not in its member mask ", Hex{mask}));
  }
  return mask & lanes;
}

Action shfl(Decoder& d) {
  enum Mode { kUp, kDown, kButterfly, kIndex };
  const int mode = d.require_any({"up", "down", "bfly", "idx"});
  d.require("b32");
  const std::vector<Slot> dests = d.dests();
  const Slot value = d.source();
  const Slot distance = d.source();
  const Slot limits = d.source();
  const Slot members = member_mask(d);
  return [=](Warp& warp, LaneMask lanes) {
    const Register values = warp.reg(value);
    LaneMask in_range = 0;
    for_lanes(lanes, [&](int lane) {
      const int b = warp.reg(distance)[lane] & 31;
      const int clamp = warp.reg(limits)[lane] & 31;
      const int segment = warp.reg(limits)[lane] >> 8 & 31;
      const int bound = (lane & segment) | (clamp & ~segment);
      int from = std::array{lane - b, lane + b, lane ^ b, (lane & segment) | (b & ~segment)}[mode];
      const bool valid = mode == kUp ? from >= bound : from <= bound;
      if (!valid) from = lane;
      in_range |= LaneMask{valid} << lane;
      const bool defined = (partners(warp, members, lanes, lane) >> from & 1) != 0;
      warp.reg(dests[0])[lane] = defined ? values[from] : kRegisterPoison;
    });
    if (dests.size() > 1) warp.set_predicate(dests[1], lanes, in_range);
  };
}

Action vote(Decoder& d) {
  enum Mode { kAll, kAny, kUniform, kBallot };
  const int mode = d.require_any({"all", "any", "uni", "ballot"});
  d.require(mode == kBallot ? "b32" : "pred");
  const Slot dest = d.dest();
  const Predicate predicate = d.predicate();
  const Slot members = member_mask(d);
  return [=](Warp& warp, LaneMask lanes) {
    const LaneMask votes = warp.test(predicate);
    for_lanes(lanes, [&](int lane) {
      const LaneMask voters = partners(warp, members, lanes, lane);
      const LaneMask ayes = votes & voters;
      if (mode == kBallot) {
        warp.reg(dest)[lane] = ayes;
      } else {
        const bool result =
            std::array{ayes == voters, ayes != 0, ayes == voters || ayes == 0}[mode];
        warp.set_predicate(dest, 1U << lane, result ? kAllLanes : 0);
      }
    });
  };
}

Action redux(Decoder& d) {
  const int op = d.require_any({"add", "min", "max", "and", "or", "xor"});
  const Widen widen(integer_type(d));
  const Slot dest = d.dest();
  const Slot value = d.source();
  const Slot members = member_mask(d);
  const auto combine = [=](uint64_t a, uint64_t b) {
    const bool less = widen.rank(a) < widen.rank(b);
    return std::array{a + b, less ? a : b, less ? b : a, a & b, a | b, a ^ b}[op];
  };
  return [=](Warp& warp, LaneMask lanes) {
    const Register values = warp.reg(value);
    LaneMask reduced = 0;
    uint64_t total = 0;
    for_lanes(lanes, [&](int lane) {
      if (const LaneMask group = partners(warp, members, lanes, lane); group != reduced) {
        reduced = group;
        total = values[lane];
        for_lanes(group & ~(1U << lane), [&](int other) { total = combine(total, values[other]); });
      }
      warp.reg(dest)[lane] = total;
    });
  };
}

Action elect(Decoder& d) {
  d.require_sm(90);
  const std::vector<Slot> dests = d.dests(2);
  const Slot members = member_mask(d);
  return [=](Warp& warp, LaneMask lanes) {
    for_lanes(lanes, [&](int lane) {
      const int leader = std::countr_zero(partners(warp, members, lanes, lane));
      warp.reg(dests[0])[lane] = leader;
      warp.set_predicate(dests[1], 1U << lane, 1U << leader);
    });
  };
}

Action activemask(Decoder& d) {
  d.require("b32");
  return [dest = d.dest()](Warp& warp, LaneMask lanes) {
    for_lanes(lanes, [&](int lane) { warp.reg(dest)[lane] = lanes; });
  };
}

}  // namespace

std::span<const Row> collective_rows() {
  static constexpr auto kRows = std::to_array<Row>({
      {"shfl.sync", shfl},
      {"vote.sync", vote},
      {"redux.sync", redux},
      {"elect.sync", elect},
      {"activemask", activemask},
  });
  return kRows;
}

}  // namespace cuda_sim
