// Loads, stores, atomics and asynchronous copies. One warp runs at a time and sees every earlier
// write, so caching and ordering modifiers change no value.

#include <cstring>

#include "tests/cuda_sim/instructions/lanewise.hpp"

namespace cuda_sim {
namespace {

// Returns whether the access is strong.
bool take_ordering(Decoder& d) {
  d.take_any({"cta", "cluster", "gpu", "sys"});
  return d.take_any({"weak", "volatile", "relaxed", "acquire", "release", "acq_rel", "sc"}) > 0;
}

void take_cache_hints(Decoder& d) {
  d.take_any({"ca", "cg", "cs", "lu", "cv", "wb", "wt"});
  d.take_any({"L1::evict_normal", "L1::evict_unchanged", "L1::evict_first", "L1::evict_last",
              "L1::no_allocate"});
  d.take_any({"L2::evict_normal", "L2::evict_first", "L2::evict_last"});
  d.take_any({"L2::64B", "L2::128B", "L2::256B"});
}

size_t vector_length(Decoder& d) { return size_t{1} << (d.take_any({"v2", "v4", "v8"}) + 1); }

// Calls make with a value of the unsigned type that is as wide as `type`.
template <class F>
Action with_width(Decoder& d, const Type& type, F make) {
  if (type.bytes() == 1) return make(uint8_t{});
  if (type.bytes() == 2) return make(uint16_t{});
  if (type.bytes() == 4) return make(uint32_t{});
  if (type.bytes() != 8) d.reject("unknown type");
  return make(uint64_t{});
}

Action ld(Decoder& d) {
  const Access access = take_ordering(d) ? Access::kStrongRead : Access::kRead;
  take_cache_hints(d);
  d.take("nc");
  const Space space = d.space();
  const Type type = d.type();
  const std::vector<Slot> dests = d.dests(vector_length(d));
  const Address address = d.address();
  const uint32_t size = dests.size() * type.bytes();
  const Widen widen(type);
  return with_width(d, type, [&]<class T>(T) -> Action {
    return [=](Warp& warp, LaneMask lanes) {
      for_lanes(lanes, [&](int lane) {
        const uint8_t* bytes = warp.memory(space, address, lane, size, size, access);
        for (const Slot dest : dests) {
          T value;
          std::memcpy(&value, bytes, sizeof(T));
          warp.reg(dest)[lane] = widen(value);
          bytes += sizeof(T);
        }
      });
      warp.end_request();
    };
  });
}

Action st(Decoder& d) {
  const Access access = take_ordering(d) ? Access::kStrongWrite : Access::kWrite;
  take_cache_hints(d);
  const Space space = d.space();
  const Type type = d.type();
  const Address address = d.address();
  const std::vector<Slot> sources = d.sources(vector_length(d));
  const uint32_t size = sources.size() * type.bytes();
  return with_width(d, type, [&]<class T>(T) -> Action {
    return [=](Warp& warp, LaneMask lanes) {
      for_lanes(lanes, [&](int lane) {
        std::array<T, 8> values;
        for (size_t i = 0; i < sources.size(); ++i) values[i] = warp.reg(sources[i])[lane];
        std::memcpy(warp.memory(space, address, lane, size, size, access, &values), &values, size);
      });
      warp.end_request();
    };
  });
}

Action cvta(Decoder& d) {
  const bool from_generic = d.take("to");
  const Space space = d.space();
  d.require("u64");
  const uint64_t window = space == Space::kGlobal ? 0 : window_of(space);
  return lanewise<1>(d,
                     [shift = from_generic ? -window : window](uint64_t a) { return a + shift; });
}

enum class Atomic { kAdd, kMin, kMax, kExchange, kAnd, kOr, kXor, kIncrement, kDecrement, kSwapIf };

uint64_t flush_subnormal(uint64_t f32) { return (f32 & 0x7F800000) != 0 ? f32 : f32 & 0x80000000; }

uint64_t atomic_sum(const Type& type, Space space, uint64_t a, uint64_t b) {
  if (!type.is_float()) return a + b;
  const auto add = [&](uint64_t x, uint64_t y) {
    return type.format->encode(type.format->decode(x) + type.format->decode(y));
  };
  if (type.bits == 64 || space == Space::kShared) return add(a, b);
  return flush_subnormal(add(flush_subnormal(a), flush_subnormal(b)));
}

uint64_t updated(Atomic op, const Type& type, Space space, uint64_t old, uint64_t b, uint64_t c) {
  const Widen widen(type);
  const bool old_is_less = widen.rank(old) < widen.rank(b);
  switch (op) {
    case Atomic::kAdd:
      return atomic_sum(type, space, old, b);
    case Atomic::kMin:
      return old_is_less ? old : b;
    case Atomic::kMax:
      return old_is_less ? b : old;
    case Atomic::kExchange:
      return b;
    case Atomic::kAnd:
      return old & b;
    case Atomic::kOr:
      return old | b;
    case Atomic::kXor:
      return old ^ b;
    case Atomic::kIncrement:
      return old_is_less ? old + 1 : 0;
    case Atomic::kDecrement:
      return old == 0 || old > widen(b) ? b : old - 1;
    case Atomic::kSwapIf:
      return widen(old) == widen(b) ? c : old;
  }
  return old;
}

template <bool kReturnsOld>
Action atomic(Decoder& d) {
  take_ordering(d);
  const Space space = d.space();
  const auto op = static_cast<Atomic>(
      d.require_any({"add", "min", "max", "exch", "and", "or", "xor", "inc", "dec", "cas"}));
  const Type type = d.type();
  if (type.bits < 32 || (type.is_float() && op != Atomic::kAdd)) d.reject("unknown type");
  const Slot dest = kReturnsOld ? d.dest() : kSinkSlot;
  const Address address = d.address();
  const Slot b = d.source();
  const Slot c = op == Atomic::kSwapIf ? d.source() : kSinkSlot;
  return [=, size = type.bytes()](Warp& warp, LaneMask lanes) {
    for_lanes(lanes, [&](int lane) {
      uint8_t* bytes = warp.memory(space, address, lane, size, size, Access::kAtomic);
      uint64_t old = 0;
      std::memcpy(&old, bytes, size);
      const uint64_t value = updated(op, type, space, old, warp.reg(b)[lane], warp.reg(c)[lane]);
      std::memcpy(bytes, &value, size);
      warp.reg(dest)[lane] = old;
    });
    warp.end_request();
  };
}

Action memory_fence() {
  return [](Warp& warp, LaneMask lanes) { warp.order().memory_fence(lanes); };
}

Action membar(Decoder& d) {
  d.require_any({"gl", "cta", "sys"});
  return memory_fence();
}

Action fence(Decoder& d) {
  take_ordering(d);
  return memory_fence();
}

// A prefetch of a bad address does not fault.
Action prefetch(Decoder& d) {
  d.space();
  d.require_any({"L1", "L2", "L2::evict_last", "L2::evict_normal"});
  d.address();
  return no_action();
}

template <bool kBypassesL1>
Action cp_async(Decoder& d) {
  d.require_any({"shared", "shared::cta"});
  d.require("global");
  d.take_any({"L2::64B", "L2::128B", "L2::256B"});
  const Address to = d.address();
  const Address from = d.address();
  const uint32_t size = d.literal();
  if (size != 16 && (kBypassesL1 || (size != 4 && size != 8))) d.reject(join("a size of ", size));
  const Predicate ignore_source =
      d.next_is_predicate() ? d.predicate() : Predicate{kOnesSlot, kAllLanes};
  const bool has_source_size = d.has_operand();
  const Slot source_size = has_source_size ? d.source() : kSinkSlot;
  return [=](Warp& warp, LaneMask lanes) {
    for_lanes(lanes, [&](int lane) {
      uint32_t taken = has_source_size ? warp.reg(source_size)[lane] : size;
      if ((warp.test(ignore_source) >> lane & 1) != 0) taken = 0;
      if (taken > size) {
        warp.fault(lane, CUDA_ERROR_ILLEGAL_INSTRUCTION,
                   join("src-size ", taken, " is over the copy's size of ", size));
      }
      const uint8_t* source =
          taken == 0 ? nullptr
                     : warp.memory(Space::kGlobal, from, lane, taken, size, Access::kRead);
      uint8_t* dest = warp.memory(Space::kShared, to, lane, size, size, Access::kCopyWrite);
      warp.copies(lane).issue(dest, size, source, taken);
    });
    warp.end_request();
  };
}

void commit_copies(Warp& warp, LaneMask lanes) {
  const Time time = warp.order().tick();
  for_lanes(lanes, [&](int lane) { warp.copies(lane).commit(time); });
}

void wait_for_copies(Warp& warp, LaneMask lanes, uint64_t groups_left) {
  for_lanes(lanes, [&](int lane) {
    warp.order().finish(WarpOrder::kCopies, lane, warp.copies(lane).wait(groups_left));
  });
}

Action commit_group(Decoder&) { return commit_copies; }

Action wait_group(Decoder& d) {
  return [groups_left = d.literal()](Warp& warp, LaneMask lanes) {
    wait_for_copies(warp, lanes, groups_left);
  };
}

Action wait_all(Decoder&) {
  return [](Warp& warp, LaneMask lanes) {
    commit_copies(warp, lanes);
    wait_for_copies(warp, lanes, 0);
  };
}

}  // namespace

std::span<const Row> memory_rows() {
  static constexpr auto kRows = std::to_array<Row>({
      {"ld", ld},
      {"ldu", ld},
      {"st", st},
      {"cvta", cvta},
      {"atom", atomic<true>},
      {"red", atomic<false>},
      {"membar", membar},
      {"fence", fence},
      {"prefetch", prefetch},
      {"cp.async.ca", cp_async<false>},
      {"cp.async.cg", cp_async<true>},
      {"cp.async.commit_group", commit_group},
      {"cp.async.wait_group", wait_group},
      {"cp.async.wait_all", wait_all},
  });
  return kRows;
}

}  // namespace cuda_sim
