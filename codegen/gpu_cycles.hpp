#pragma once

#include <cstdint>

/// Estimates that the GPU's cost models share. No card has confirmed them.
namespace blockjit {

/// From one kernel's end to the next one's start.
inline constexpr std::int64_t kLaunchCycles = 3000;
/// From asking for a stage's data to having it in shared memory.
inline constexpr std::int64_t kLoadLatency = 1200;

}  // namespace blockjit
