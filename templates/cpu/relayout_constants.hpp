#pragma once

#include "templates/cpu/constants.hpp"

namespace blockjit::cpu {

/// A task moves this many rows of scales: a whole swizzled tile, so that no two tasks write to one
/// cache line.
constexpr Size kRelayoutTaskRows = 128;

struct RelayoutConstants {
  Format in;
  Format out;
};

}  // namespace blockjit::cpu
