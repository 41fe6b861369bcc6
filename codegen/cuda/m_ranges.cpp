#include "codegen/cuda/m_ranges.hpp"

#include <fmt/format.h>

namespace blockjit::cuda {
namespace {

/// The estimates are rough, so a range's own recipe gives way only to one this much cheaper.
constexpr std::int64_t kClearGainPercent = 10;

const TileGrid& grid_of(const Recipe& recipe) {
  return recipe.variant.tiles.value();  // NOLINT(bugprone-unchecked-optional-access)
}

std::vector<const Recipe*> eligible_at(const std::vector<Recipe>& all, std::int64_t m) {
  std::vector<const Recipe*> eligible;
  for (const Recipe& recipe : all) {
    const std::optional<MRange>& range = recipe.variant.eligible_m;
    if (range && range->min <= m && m <= range->max) eligible.push_back(&recipe);
  }
  return eligible;
}

const Recipe& best_at(std::int64_t m, const Recipe& own, const std::vector<const Recipe*>& others,
                      const Estimate& cycles) {
  // Less is better.
  const auto rank = [&](const Recipe& recipe) {
    const TileGrid& grid = grid_of(recipe);
    const bool is_own = recipe.variant.name == own.variant.name;
    const std::int64_t time = cycles ? cycles(recipe, m) * (is_own ? 100 - kClearGainPercent : 100)
                              : is_own ? 0
                                       : kMaxRows / (grid.tile_m * grid.tile_n);
    return std::pair(!grid.fills_card(m), time);
  };
  const Recipe* best = &own;
  auto best_rank = rank(own);
  for (const Recipe* other : others) {
    if (other->variant.name == own.variant.name) continue;
    if (const auto other_rank = rank(*other); other_rank < best_rank) {
      best = other;
      best_rank = other_rank;
    }
  }
  return *best;
}

std::string reason_to_replace(const Recipe& own, std::int64_t m) {
  const TileGrid& grid = grid_of(own);
  if (grid.fills_card(m)) {
    return fmt::format("at M={} the cost model finds it faster than {} on {} SMs", m,
                       own.variant.name, grid.sms);
  }
  return fmt::format("at M={}, {} would keep only {}% of {} SMs busy", m, own.variant.name,
                     grid.busy_percent(m, grid.shares(m)), grid.sms);
}

}  // namespace

std::vector<Recipe> fitted_to_card(const std::vector<Recipe>& coarse, const Estimate& cycles) {
  std::vector<Recipe> fine;
  std::int64_t served = 0;
  for (const Recipe& own : coarse) {
    const std::size_t first_of_range = fine.size();
    while (served < own.last_m) {
      std::int64_t last = own.last_m;
      const Recipe* chosen = &own;
      if (served < kLastFittedM) {
        // Up to `last`, no recipe's number of tiles changes, and nor does the problem's size.
        const std::vector<const Recipe*> others = eligible_at(coarse, served + 1);
        last = std::min(last, round_up(served + 1, TileGrid::kSmallestSide));
        for (const Recipe* other : others)
          last = std::min(last, round_up(served + 1, grid_of(*other).tile_m));
        chosen = &best_at(last, own, others, cycles);
      }
      if (fine.size() == first_of_range || fine.back().variant.name != chosen->variant.name) {
        fine.push_back(*chosen);
        if (chosen != &own) fine.back().reason = reason_to_replace(own, last);
      }
      served = fine.back().last_m = last;
    }
  }
  return fine;
}

}  // namespace blockjit::cuda
