// Moves, comparisons and selection.

#include <cmath>

#include "tests/cuda_sim/instructions/lanewise.hpp"

namespace cuda_sim {
namespace {

Action pack(Slot dest, const std::vector<Slot>& parts, int bits) {
  return [=](Warp& warp, LaneMask lanes) {
    for_lanes(lanes, [&](int lane) {
      uint64_t value = 0;
      for (size_t i = 0; i < parts.size(); ++i) {
        value |= (warp.reg(parts[i])[lane] & low_bits(bits)) << (i * bits);
      }
      warp.reg(dest)[lane] = value;
    });
  };
}

Action unpack(const std::vector<Slot>& parts, Slot source, int bits) {
  return [=](Warp& warp, LaneMask lanes) {
    const Register whole = warp.reg(source);
    for (size_t i = 0; i < parts.size(); ++i) {
      Register& part = warp.reg(parts[i]);
      for_lanes(lanes, [&](int lane) { part[lane] = whole[lane] >> (i * bits); });
    }
  };
}

Action mov(Decoder& d) {
  const Type type = d.type();
  if (type.is_predicate()) return maskwise<1>(d, [](LaneMask a) { return a; });
  if (d.next_is_vector()) {
    const std::vector<Slot> parts = d.dests();
    return unpack(parts, d.source(), type.bits / parts.size());
  }
  const Slot dest = d.dest();
  const std::vector<Slot> parts = d.sources();
  if (parts.size() > 1) return pack(dest, parts, type.bits / parts.size());
  return [dest, source = parts[0]](Warp& warp, LaneMask lanes) {
    Register& out = warp.reg(dest);
    const Register& in = warp.reg(source);
    for_lanes(lanes, [&](int lane) { out[lane] = in[lane]; });
  };
}

Action selp(Decoder& d) {
  d.type();
  const Slot dest = d.dest();
  const std::array choices{d.source(), d.source()};
  const Predicate first = d.predicate();
  return [=](Warp& warp, LaneMask lanes) {
    const LaneMask second = ~warp.test(first);
    const std::array in{&warp.reg(choices[0]), &warp.reg(choices[1])};
    Register& out = warp.reg(dest);
    for_lanes(lanes, [&](int lane) { out[lane] = (*in[second >> lane & 1])[lane]; });
  };
}

// A comparison is the set of outcomes that satisfy it.
enum Outcome { kLess = 1, kEqual = 2, kGreater = 4, kUnordered = 8 };

int accepted_outcomes(Decoder& d, const Type& type) {
  // In the order of their sets, from 1 up.
  int position = d.take_any({"lt", "eq", "le", "gt", "ne", "ge"});
  if (position != Decoder::kAbsent) return position + 1;
  if (type.is_float()) {
    return 7 + d.require_any({"num", "nan", "ltu", "equ", "leu", "gtu", "neu", "geu"});
  }
  position = d.require_any({"lo", "ls", "hi", "hs"});
  return std::array<int, 4>{kLess, kLess | kEqual, kGreater, kGreater | kEqual}[position];
}

template <class Key>
Action compare(Decoder& d, int accepted, Key key) {
  enum Combine { kAnd, kOr, kXor };
  const int combine = d.take_any({"and", "or", "xor"});
  const std::vector<Slot> dests = d.dests();
  if (dests.size() > 2) d.reject("too many destinations");
  const std::array sources{d.source(), d.source()};
  const Predicate other = combine == Decoder::kAbsent ? Predicate{} : d.predicate();
  return [=](Warp& warp, LaneMask lanes) {
    const Register& left = warp.reg(sources[0]);
    const Register& right = warp.reg(sources[1]);
    LaneMask result = 0;
    for_lanes(lanes, [&](int lane) {
      const auto a = key(left[lane]);
      const auto b = key(right[lane]);
      const int order = (a < b) * kLess | (a == b) * kEqual | (a > b) * kGreater;
      result |= LaneMask{((order != 0 ? order : kUnordered) & accepted) != 0} << lane;
    });
    const LaneMask with = warp.test(other);
    for (const Slot dest : dests) {
      const LaneMask value = combine == kOr    ? result | with
                             : combine == kXor ? result ^ with
                                               : result & with;
      warp.set_predicate(dest, lanes, value);
      result = ~result;  // The second destination gets the opposite test.
    }
  };
}

Action setp(Decoder& d) {
  const Type type = d.type();
  if (type.count != 1 || type.bits < 16) d.reject("unknown type");
  const int accepted = accepted_outcomes(d, type);
  if (type.format == &kF32 && d.take("ftz")) {
    return compare(d, accepted, [](uint64_t a) { return kF32.decode(flushed(a)); });
  }
  if (type.is_float()) {
    return compare(d, accepted, [format = *type.format](uint64_t a) { return format.decode(a); });
  }
  return compare(d, accepted, [widen = Widen(type)](uint64_t a) { return widen.rank(a); });
}

}  // namespace

std::span<const Row> select_rows() {
  static constexpr auto kRows = std::to_array<Row>({{"mov", mov}, {"selp", selp}, {"setp", setp}});
  return kRows;
}

}  // namespace cuda_sim
