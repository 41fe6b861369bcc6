#include "codegen/plan.hpp"

#include <fmt/format.h>

#include "codegen/any_spec.hpp"
#include "codegen/fail.hpp"
#include "codegen/template/instance.hpp"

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

std::string Route::label() const {
  const auto text = [&] {
    switch (name) {
      case RouteName::always:
        break;
      case RouteName::packed:
        return "packed";
      case RouteName::in_place:
        return "in place";
      case RouteName::strided:
        return "strided";
      case RouteName::given:
        return "given";
      case RouteName::computed:
        return "computed";
      case RouteName::schedule:
        return "schedule";
      case RouteName::sort:
        return "sort";
      case RouteName::gather:
        return "gather";
      case RouteName::combine:
        return "combine";
    }
    return "always";
  };
  return split.empty() ? text() : fmt::format("{}, split {}", text(), split);
}

const Route& Variant::route(RouteName wanted, std::int64_t m, int threads, bool may_split_k) const {
  const std::int64_t rows = std::min(m, rows_per_pass);
  const Route* best = nullptr;
  for (const Route& next : routes) {
    if (next.name != wanted) continue;
    if (threads <= 1) return next;
    if (next.splits_k && (!may_split_k || m > next.stages.back().rows_per_task)) continue;
    if (best == nullptr || parallel_time(next, rows, threads) < parallel_time(*best, rows, threads))
      best = &next;
  }
  if (best != nullptr) return *best;
  fail(ErrorCode::system, "variant {} has no route '{}'", name,
       Route{.name = wanted, .stages = {}}.label());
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
  Spec own = with_one_group(with_choice(spec, {}, variant.name));
  // The code of `experts` serves any routing too.
  if (own.op() == Op::experts) {
    ExpertsSpec fields = own.experts();
    fields.count = fields.top_k = 1;
    own = fields;
  }
  // A swept constant gives the same code whether a variant chose it or the spec did.
  if (variant.instance) own = variant.instance->spec();
  return fmt::format("{} target={}", identity_of(own), target.name());
}

}  // namespace blockjit
