#include "codegen/plan.hpp"

#include <fmt/format.h>

#include "codegen/any_spec.hpp"

namespace blockjit {
namespace {

/// The time of a route's last stage, in a unit that is the same for all its splits. This runs in a
/// call, under the caller's MXCSR, and so uses no floats.
std::int64_t parallel_time(const Route& route, std::int64_t rows, int threads) {
  constexpr std::int64_t kPrecision = 1 << 14;
  const Stage& stage = route.stages.back();
  // In rows of one task, so that a last block of a few rows counts for what it is.
  const std::int64_t work = std::max(rows, stage.rows_per_task) * stage.tasks_across;
  const std::int64_t longest = round_up(ceil_div(work, threads), stage.rows_per_task);
  return route.cost * longest * kPrecision / work;
}

}  // namespace

std::size_t Variant::split_for(std::size_t route, std::int64_t m, int threads) const {
  const auto time = [&](std::size_t index) {
    return parallel_time(routes[index], std::min(m, rows_per_pass), threads);
  };
  std::size_t best = route;
  for (auto next = routes[route].finer; next && threads > 1; next = routes[*next].finer) {
    if (time(*next) < time(best)) best = *next;
  }
  return best;
}

std::set<std::size_t> Plan::used_variants() const {
  std::set<std::size_t> used;
  for (const Bucket& bucket : buckets) used.insert(bucket.variant);
  if (unaligned) used.insert(*unaligned);
  return used;
}

void Plan::assign(const Bucket& bucket) {
  std::vector<Bucket> split{bucket};
  for (const auto& [m, variant, reason] : buckets) {
    if (m.min < bucket.m.min) split.push_back({overlap(m, {1, bucket.m.min - 1}), variant, reason});
    if (m.max > bucket.m.max)
      split.push_back({overlap(m, {bucket.m.max + 1, m.max}), variant, reason});
  }
  std::ranges::sort(split, {}, [](const Bucket& piece) { return piece.m.min; });
  buckets = std::move(split);
}

std::string config_text(const Spec& spec, Target target, const Variant& variant) {
  return fmt::format("{} target={}", to_string(with_choice(spec, {}, variant.name)), target.name());
}

}  // namespace blockjit
