#pragma once

#include "codegen/cuda/sm90_cost.hpp"

namespace blockjit::cuda {

/// A tiling, and the M for which a card may choose it.
struct Sm90Candidate {
  Sm90Tiling tiling;
  MRange eligible_m;
};

/// The tilings from which every card of a target chooses, so that a prewarm needs no GPU. They are
/// the best for its nominal card, and any that are clearly better for its other common ones.
std::vector<Sm90Candidate> sm90_candidates(const GemmSpec& spec, Target target,
                                           const std::vector<Sm90Tiling>& tilings);

struct Sm90Choice {
  std::size_t candidate = 0;
  std::int64_t last_m = 0;
  std::string reason;
};

/// The best candidate on a card for each bucket of M, in order.
std::vector<Sm90Choice> sm90_choices(const GemmSpec& spec, const TargetInfo& card,
                                     const std::vector<Sm90Candidate>& candidates);

}  // namespace blockjit::cuda
