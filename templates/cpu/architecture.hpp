// All that the templates know of an architecture.
#pragma once

#include "templates/cpu/constants.hpp"

namespace blockjit::cpu {

// `in_ieee_mode` runs a task with subnormals, rounding to nearest and no traps, whatever the caller
// has set. The task must be `noinline`, or LLVM could move its arithmetic outside.
//
// `finish_streaming` follows non-temporal stores, which an executor's own barrier does not order.

#if defined(__x86_64__)

template <auto kTask, typename Block>
void in_ieee_mode(const Block& block, Size task) {
  constexpr unsigned kDefaultMxcsr = 0x1F80;
  const unsigned callers = __builtin_ia32_stmxcsr();
  __builtin_ia32_ldmxcsr(kDefaultMxcsr);
  kTask(block, task);
  __builtin_ia32_ldmxcsr(callers);
}

inline void finish_streaming() { __builtin_ia32_sfence(); }

#elif defined(__aarch64__)

template <auto kTask, typename Block>
void in_ieee_mode(const Block& block, Size task) {
  const auto callers = __builtin_arm_rsr64("fpcr");
  __builtin_arm_wsr64("fpcr", 0);
  kTask(block, task);
  __builtin_arm_wsr64("fpcr", callers);
}

inline void finish_streaming() {}

#endif

/// Emits nothing, but keeps LLVM from merging this branch with its alternative.
inline void keep_as_branch() { __atomic_signal_fence(__ATOMIC_RELEASE); }

inline void prefetch_to_l1(const void* address) { __builtin_prefetch(address, 0, 3); }
inline void prefetch_to_l2(const void* address) { __builtin_prefetch(address, 0, 2); }

constexpr Size kCacheLine = 64;

}  // namespace blockjit::cpu
