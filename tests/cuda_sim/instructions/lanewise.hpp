#pragma once

#include <array>
#include <utility>

#include "tests/cuda_sim/instructions/table.hpp"
#include "tests/cuda_sim/machine/warp.hpp"
#include "tests/cuda_sim/ptx/decoder.hpp"

namespace cuda_sim {

// `op d, a, b...`, where each lane's d is compute(a, b...) on the registers' 64 bits.
template <size_t kSources, class F>
Action lanewise(Decoder& d, F compute) {
  const Slot dest = d.dest();
  std::array<Slot, kSources> sources;
  for (Slot& source : sources) source = d.source();
  return [=](Warp& warp, LaneMask lanes) {
    [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
      const F local = compute;  // A local copy cannot alias the registers.
      Register& out = warp.reg(dest);
      const std::array<const Register*, kSources> in{&warp.reg(sources[kIndex])...};
      for_lanes(lanes, [&](int lane) { out[lane] = local((*in[kIndex])[lane]...); });
    }(std::make_index_sequence<kSources>{});
  };
}

// The same for predicates: compute works on whole LaneMasks.
template <size_t kSources, class F>
Action maskwise(Decoder& d, F compute) {
  const Slot dest = d.dest();
  std::array<Predicate, kSources> sources;
  for (Predicate& source : sources) source = d.predicate();
  return [=](Warp& warp, LaneMask lanes) {
    [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
      warp.set_predicate(dest, lanes, compute(warp.test(sources[kIndex])...));
    }(std::make_index_sequence<kSources>{});
  };
}

// For .ftz: an f32 subnormal becomes a zero of the same sign.
inline uint64_t flushed(uint64_t bits) {
  return (bits & 0x7F800000) == 0 ? bits & 0x80000000 : bits;
}

inline Type integer_type(Decoder& d) {
  const Type type = d.type();
  if (type.is_float() || type.is_predicate()) d.reject("unknown type");
  return type;
}

inline Action no_action() {
  return [](Warp&, LaneMask) {};
}

}  // namespace cuda_sim
