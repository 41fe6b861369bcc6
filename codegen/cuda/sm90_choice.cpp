#include "codegen/cuda/sm90_choice.hpp"

#include <fmt/format.h>

#include <array>

#include "codegen/cuda/m_ranges.hpp"
#include "codegen/text.hpp"

namespace blockjit::cuda {
namespace {

/// A bucket of M, and the two sizes by which its tiling is chosen. There are 8, which bounds the
/// variants of a handle.
struct Sizes {
  MRange m;
  std::array<std::int64_t, 2> judged;
  /// Where its tiling may stand in for another bucket's that fits the card badly.
  MRange eligible_m;
};

constexpr std::int64_t kAnyM = MRange{}.max;
// clang-format off
constexpr auto kBuckets = std::to_array<Sizes>({
    // m             judged        eligible_m
    {{1, 16},        {1, 16},      {1, 32}},
    {{17, 32},       {24, 32},     {17, 64}},
    {{33, 64},       {48, 64},     {33, 256}},
    {{65, 128},      {96, 128},    {33, 2048}},
    {{129, 256},     {192, 256},   {65, 4096}},
    {{257, 768},     {512, 768},   {65, 4096}},
    {{769, 2048},    {1024, 2048}, {129, 4096}},
    {{2049, kAnyM},  {4096, 8192}, {257, kAnyM}},
});
// clang-format on

/// Up to here the weights must be the tall operand, or most of each product would be padding.
constexpr std::int64_t kAlwaysSwapped = 32;
/// Each candidate lengthens a prewarm, so another card gets its own only for this much gain.
constexpr std::int64_t kWorthCompilingPercent = 10;

/// A fixed split without a cluster can only be pinned, since a call chooses a better one.
bool suits(const Sm90Tiling& tiling, const Sizes& sizes) {
  const bool is_cluster = tiling.output == Output::cluster && sizes.m.max <= kMostSplitRows;
  return (tiling.is_swapped || sizes.m.min > kAlwaysSwapped) && (tiling.splits == 1 || is_cluster);
}

/// The tilings of one bucket on one card, from the cheapest on.
class Ranking {
 public:
  Ranking(const GemmSpec& spec, const TargetInfo& card, const Sizes& sizes)
      : spec_(spec), card_(card), sizes_(sizes) {}

  /// The cheapest that keeps the card busy at every M of the bucket, or else the cheapest. It is
  /// null if none suits the bucket.
  [[nodiscard]] const Sm90Tiling* best_of(const std::vector<const Sm90Tiling*>& tilings) const {
    std::vector<std::pair<std::int64_t, std::size_t>> scores;
    for (std::size_t i = 0; i < tilings.size(); ++i) {
      if (suits(*tilings[i], sizes_)) scores.emplace_back(score(*tilings[i]), i);
    }
    std::ranges::sort(scores);
    for (const auto& [unused, index] : scores) {
      if (fills_card(*tilings[index])) return tilings[index];
    }
    return scores.empty() ? nullptr : tilings[scores.front().second];
  }

  [[nodiscard]] bool is_nearly_as_good(const Sm90Tiling& tiling, const Sm90Tiling& best) const {
    return score(tiling) - score(best) <= score(best) / 100 * kWorthCompilingPercent &&
           (fills_card(tiling) || !fills_card(best));
  }

 private:
  /// The mean of its cycles at the bucket's sizes. Past the smallest buckets, time grows with M, so
  /// the first size counts for more.
  [[nodiscard]] std::int64_t score(const Sm90Tiling& tiling) const {
    const auto [first, last] = sizes_.judged;
    const std::int64_t weight = sizes_.m.max > kMostSplitRows ? 2 : 1;
    return (weight * sm90_cost(spec_, card_, tiling, first).cycles +
            sm90_cost(spec_, card_, tiling, last).cycles) /
           (weight + 1);
  }

  [[nodiscard]] bool fills_card(const Sm90Tiling& tiling) const {
    const TileGrid grid = sm90_grid(spec_, card_, tiling);
    const std::int64_t last = std::min(sizes_.m.max, kLastFittedM);
    for (std::int64_t m = sizes_.m.min; m <= last; ++m) {
      m = std::min(round_up(m, tiling.m), last);
      if (!grid.fills_card(m)) return false;
    }
    return true;
  }

  const GemmSpec& spec_;
  const TargetInfo& card_;
  const Sizes& sizes_;
};

void add_candidate(std::vector<Sm90Candidate>& all, const Sm90Tiling& tiling, MRange m) {
  if (tiling.splits > 1) m.max = std::min(m.max, kMostSplitRows);
  const auto found = std::ranges::find(all, tiling, &Sm90Candidate::tiling);
  if (found == all.end()) {
    all.push_back({tiling, m});
  } else {
    found->eligible_m = {std::min(found->eligible_m.min, m.min),
                         std::max(found->eligible_m.max, m.max)};
  }
}

std::vector<const Sm90Tiling*> eligible_for(const std::vector<Sm90Candidate>& all,
                                            const MRange& m) {
  std::vector<const Sm90Tiling*> eligible;
  for (const auto& [tiling, range] : all) {
    if (range.min <= m.min && m.max <= range.max) eligible.push_back(&tiling);
  }
  return eligible;
}

std::string reason_for(const GemmSpec& spec, const TargetInfo& card, const Sm90Tiling& tiling,
                       std::int64_t m) {
  const Sm90Cost cost = sm90_cost(spec, card, tiling, m);
  return fmt::format(
      "the cost model finds it the cheapest that keeps the card busy. At M={} it has {} in "
      "{} on {} SMs, and is bound by {}",
      m, counted(cost.tasks, "task"), counted(cost.waves, "wave"), card.nominal_sms, cost.bound);
}

}  // namespace

std::vector<Sm90Candidate> sm90_candidates(const GemmSpec& spec, Target target,
                                           const std::vector<Sm90Tiling>& tilings) {
  std::vector<const Sm90Tiling*> every;
  every.reserve(tilings.size());
  for (const Sm90Tiling& tiling : tilings) every.push_back(&tiling);
  std::vector<Sm90Candidate> all;
  const TargetInfo& nominal = target_info(target);
  for (const Sizes& sizes : kBuckets)
    add_candidate(all, *Ranking(spec, nominal, sizes).best_of(every), sizes.eligible_m);
  for (const int sms : nominal.other_sms) {
    if (sms == 0) continue;
    const TargetInfo card = card_with(target, sms);
    for (const Sizes& sizes : kBuckets) {
      const Ranking ranking(spec, card, sizes);
      const Sm90Tiling& best = *ranking.best_of(every);
      if (!ranking.is_nearly_as_good(*ranking.best_of(eligible_for(all, sizes.m)), best))
        add_candidate(all, best, sizes.eligible_m);
    }
  }
  return all;
}

std::vector<Sm90Choice> sm90_choices(const GemmSpec& spec, const TargetInfo& card,
                                     const std::vector<Sm90Candidate>& candidates) {
  std::vector<Sm90Choice> choices;
  for (const Sizes& sizes : kBuckets) {
    const Sm90Tiling& best = *Ranking(spec, card, sizes).best_of(eligible_for(candidates, sizes.m));
    const std::size_t index =
        std::ranges::find(candidates, best, &Sm90Candidate::tiling) - candidates.begin();
    choices.push_back({index, sizes.m.max, reason_for(spec, card, best, sizes.judged.back())});
  }
  return choices;
}

}  // namespace blockjit::cuda
