#include "codegen/plan.hpp"

#include <fmt/ranges.h>

#include "codegen/any_spec.hpp"
#include "codegen/cuda/backend.hpp"
#include "codegen/fail.hpp"
#include "codegen/llvm/backend.hpp"
#include "codegen/text.hpp"
#include "codegen/x86/planner.hpp"

namespace blockjit {
namespace {

std::size_t pinned_variant(const Plan& plan, const Spec& spec, Target target) {
  const std::string name = variant_of(spec);
  std::vector<std::string_view> names;
  for (std::size_t i = 0; i < plan.variants.size(); ++i) {
    if (plan.variants[i].name == name) return i;
    names.push_back(plan.variants[i].name);
  }
  fail(ErrorCode::invalid_spec, "{}: variant is {}, but {} has only: {}{}", name_of(spec.op()),
       quote(name), target.name(), fmt::join(names, " "), suggest(name, names));
}

void narrow(Plan& plan, const Spec& spec, Target target) {
  const MRange m = m_of(spec);
  if (!variant_of(spec).empty()) {
    plan.buckets = {{.m = m, .variant = pinned_variant(plan, spec, target)}};
  }
  for (Bucket& bucket : plan.buckets) bucket.m = overlap(bucket.m, m);
  std::erase_if(plan.buckets, [](const Bucket& bucket) { return bucket.m.min > bucket.m.max; });
}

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

std::vector<const Backend*> backends() {
  return {&x86::backend(), &ir::backend(), &cuda::backend()};
}

Plan make_plan(const Spec& spec, Target target, Vendor vendor) {
  Plan all;
  for (const Backend* backend : backends()) {
    if (!backend->serves(spec, target)) continue;
    Plan plan = backend->plan(spec, target, vendor);
    if (all.variants.empty()) {
      all = std::move(plan);
    } else {
      std::ranges::move(plan.variants, std::back_inserter(all.variants));
    }
  }
  if (all.variants.empty()) {
    fail(ErrorCode::unsupported, "no kernel for '{}' on {}", to_string(spec), target.name());
  }
  narrow(all, spec, target);
  return all;
}

std::string config_text(const Spec& spec, Target target, const Variant& variant) {
  return fmt::format("{} target={}", to_string(with_choice(spec, {}, variant.name)), target.name());
}

}  // namespace blockjit
