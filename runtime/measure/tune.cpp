#include "codegen/any_spec.hpp"
#include "codegen/fail.hpp"
#include "runtime/base/fork_gate.hpp"
#include "runtime/cpu/host.hpp"
#include "runtime/measure/trial.hpp"
#include "runtime/runtime_state.hpp"

namespace blockjit {
namespace {

using measure::Entrant;
using measure::Rounds;
using measure::Series;
using measure::Trial;

/// One round, to spend no more on those that are far behind.
constexpr Rounds kGlance{.least = 1, .most = 1};
constexpr double kFarBehind = 1.5;
constexpr Rounds kHeats{.least = 3, .most = 9};
/// Run afresh, since the best of many noisy times is lower than the truth.
constexpr Rounds kFinal{.least = 11, .most = 31};
/// The largest M that is timed.
constexpr std::int64_t kLargeM = 1024;
constexpr std::int64_t kLargeGpuM = 4096;

/// A variant that may not be compiled has not lost, and there can be no verdict without it.
void drop(const Error& error, TuneResult& result) {
  if (error.code() == ErrorCode::not_cached) throw error;
  result.dropped.emplace_back(error.what());
}

/// Every right variant, with the planned one first. If that is wrong, nothing can be trusted.
std::vector<Entrant> enter_all(Trial& trial, const std::vector<std::string>& names,
                               TuneResult& result) {
  std::vector entrants{trial.enter(result.planned_variant)};
  for (const std::string& name : names) {
    try {
      if (name != result.planned_variant) entrants.push_back(trial.enter(name));
    } catch (const Error& error) {
      drop(error, result);
    }
  }
  return entrants;
}

/// Of those after the first.
std::optional<Entrant> fastest_other(Trial& trial, const std::vector<Entrant>& entrants) {
  const std::vector<Series> glance = trial.race(entrants, kGlance);
  std::vector<Entrant> near;
  for (std::size_t i = 1; i < entrants.size(); ++i) {
    if (glance[i].front() < kFarBehind * glance[0].front()) near.push_back(entrants[i]);
  }
  if (near.empty()) return std::nullopt;
  if (near.size() == 1) return near.front();
  const std::vector<Series> heats = trial.race(near, kHeats);
  const auto against_first = [&](const Series& seconds) {
    return measure::median_ratio(seconds, heats[0]);
  };
  return near[std::ranges::min_element(heats, {}, against_first) - heats.begin()];
}

measure::Speedup final_of(Trial& trial, const Entrant& planned, const Entrant& challenger) {
  const std::vector<Series> seconds = trial.race({planned, challenger}, kFinal);
  return measure::speedup_of(seconds[0], seconds[1]);
}

/// A winner must gain at the top of the range, and not lose at its foot.
TuneResult tune_range(Trial& trial, const std::vector<std::string>& names, const MRange& range,
                      std::int64_t large_m) {
  const MRange timed(range.min, std::min(range.max, std::max(range.min, large_m)));
  TuneResult result{.m = range, .planned_variant = trial.planned(timed.max)};
  trial.set_m(timed.max);
  const std::vector<Entrant> entrants = enter_all(trial, names, result);
  const std::optional<Entrant> challenger = fastest_other(trial, entrants);
  if (!challenger) return result;
  result.challenger = challenger->variant;
  const measure::Speedup top = final_of(trial, entrants.front(), *challenger);
  result.speedup = top.ratio;
  result.noise = top.noise;
  result.stored = top.is_gain();
  if (!result.stored || timed.min == timed.max) return result;

  trial.set_m(timed.min);
  const Entrant planned = trial.enter(trial.planned(timed.min));
  try {
    const measure::Speedup foot = final_of(trial, planned, trial.enter(result.challenger));
    if (!foot.is_loss()) return result;
    result.speedup = foot.ratio;
    result.noise = foot.noise;
  } catch (const Error& error) {
    drop(error, result);
  }
  result.stored = false;
  return result;
}

}  // namespace

std::vector<TuneResult> Runtime::tune(const Spec& spec, const TuneOptions& options) {
  const CacheFolder& folder = state_->binaries.writable("tune");
  std::vector<std::string> names;
  for (const Variant& variant : make_plan(spec, target(options.device), host_vendor()).variants) {
    if (variant.is_tunable) names.push_back(variant.name);
  }
  if (names.size() == 1 || !variant_of(spec).empty()) return {};
  folder.need_writable();  // Before any time is spent.
  const Machine machine = Machine::of(options.device, state_->settings);
  Trial trial(*this, spec, options.device, options.in_place);
  const std::int64_t large_m = options.device.is_cuda() ? kLargeGpuM : kLargeM;
  std::vector<TuneResult> results;
  for (const MRange& whole : tuning_ranges(options.device)) {
    const MRange range = overlap(whole, m_of(spec));
    if (range.min > range.max) continue;
    const TuneResult& result = results.emplace_back(tune_range(trial, names, range, large_m));
    {
      const ForkGate gate;
      store_winner(folder, spec, target(options.device),
                   {machine, range, result.stored ? result.challenger : "", result.speedup});
      state_->kernels.clear();
    }
    if (options.progress) options.progress(result);
  }
  return results;
}

}  // namespace blockjit
