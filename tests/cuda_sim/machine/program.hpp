#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "tests/cuda_sim/machine/memory.hpp"

namespace cuda_sim {

class Warp;

inline constexpr int kLanes = 32;
using LaneMask = uint32_t;
inline constexpr LaneMask kAllLanes = 0xFFFFFFFF;

template <class F>
[[gnu::always_inline]] inline void for_lanes(LaneMask lanes, F visit) {
  if (lanes == kAllLanes) {
    for (int lane = 0; lane < kLanes; ++lane) visit(lane);
  } else {
    for (; lanes != 0; lanes &= lanes - 1) visit(std::countr_zero(lanes));
  }
}

// An index into a warp's registers. Literals, variables' addresses and special registers have
// slots too, so an instruction reads every operand in the same way.
using Slot = uint32_t;
inline constexpr Slot kSinkSlot = 0;
inline constexpr Slot kOnesSlot = 1;

// An index into Kernel::labels.
using Label = uint32_t;

struct Predicate {
  Slot slot = kOnesSlot;
  LaneMask flip = 0;
};

struct Address {
  Slot base;
  uint64_t offset;
  uint64_t mask;  // A 32-bit base wraps at 32 bits.
};

// What an instruction does to the lanes that run it.
using Action = std::function<void(Warp&, LaneMask)>;

// Where the member lanes must be before an instruction may run.
enum class Meeting { kNone, kHere, kAtAnyWarpBarrier };

struct Instruction {
  Action action;
  Predicate guard;
  Meeting meeting = Meeting::kNone;
  Slot members = kOnesSlot;
  int line = 0;
};

using Dim3 = std::array<uint32_t, 3>;

inline uint64_t volume(const Dim3& dims) { return uint64_t{dims[0]} * dims[1] * dims[2]; }

inline Dim3 coordinates(uint64_t index, const Dim3& dims) {
  return {static_cast<uint32_t>(index % dims[0]), static_cast<uint32_t>(index / dims[0] % dims[1]),
          static_cast<uint32_t>(index / dims[0] / dims[1])};
}

// What the special registers tell a thread.
struct ThreadPlace {
  Dim3 tid;
  Dim3 ntid;
  Dim3 ctaid;
  Dim3 nctaid;
  uint32_t cluster_rank;  // Clusters extend only along x.
  uint32_t lane;
  uint32_t warp;
  uint32_t dynamic_shared;
};
using SpecialRegister = uint32_t (*)(const ThreadPlace&);

struct Kernel {
  std::string name;
  std::vector<Instruction> code;
  std::vector<uint32_t> labels;

  Slot slot_count = 2;
  std::vector<std::pair<Slot, uint64_t>> constants{{kOnesSlot, ~uint64_t{0}}};
  std::vector<std::pair<Slot, SpecialRegister>> specials;

  Layout params;
  Layout local;
  Layout shared;
  uint64_t dynamic_shared_alignment = 16;

  uint64_t max_threads = 1024;
  Dim3 required_threads{};  // Zeros without .reqntid.
  Dim3 required_cluster{};  // Zeros without .reqnctapercluster.
  int min_blocks = 0;       // 0 without .minnctapersm.
  int max_registers = 0;    // 0 without .maxnreg.
};

struct Program {
  std::string text;
  std::map<std::string, Kernel, std::less<>> kernels;
  Layout constant_layout;
  std::vector<uint8_t> constant_bytes;
  std::vector<uint64_t> global_variables;
};

}  // namespace cuda_sim
