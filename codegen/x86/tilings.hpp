#pragma once

#include <vector>

#include "codegen/x86/geometry.hpp"

namespace blockjit::x86 {

/// Every tiling that can run a spec on a chip.
std::vector<Tiling> candidate_tilings(const GemmSpec& spec, Isa isa, Chip chip);

/// Those that suit it, in order of M. Each serves up to its `block_rows`, and the last all
/// the rest.
std::vector<Tiling> chosen_tilings(const GemmSpec& spec, Isa isa, Chip chip);

/// A way to cut a variant's work into tasks.
struct Split {
  Tiling tiling;
  int cost = 100;  ///< See `Route`.
};

/// The tiling itself, and then ever smaller tasks, for more threads. All sum in the same order.
std::vector<Split> splits_of(const GemmSpec& spec, const Tiling& tiling);

}  // namespace blockjit::x86
