#include "runtime/measure/tune.hpp"

#include <fmt/ranges.h>

#include "codegen/any_spec.hpp"
#include "codegen/fail.hpp"
#include "runtime/base/fork_gate.hpp"
#include "runtime/chip.hpp"
#include "runtime/measure/contention.hpp"
#include "runtime/runtime_state.hpp"

namespace blockjit {
namespace measure {
namespace {

/// One round, to spend no more on those that are far behind.
constexpr Rounds kGlance{.least = 1, .most = 1};
constexpr double kFarBehind = 1.5;
constexpr Rounds kHeats{.least = 3, .most = 9};
/// Run afresh, since the best of many noisy times is lower than the truth.
constexpr Rounds kFinal{.least = 11, .most = 31};
/// The largest M that is timed.
constexpr std::int64_t kLargeM = 1024;
constexpr std::int64_t kLargeGpuM = 4096;
/// A final is noisy if its `Speedup::noise` is more than this.
constexpr double kMostNoise = 0.1;

/// A GPU's grouped GEMM is timed with at most this many groups, which give enough tiles for a card.
constexpr std::int64_t kTimedGroups = 16;
constexpr std::int64_t kLargeGroup = 512;

/// A user's variant may be wrong for only some remainders of M, and no test of ours has run it. So
/// it is also checked at this many M from the foot of each range.
constexpr std::int64_t kTemplateChecks = 32;

/// What the variants are timed on, and for which ranges of M.
struct Course {
  Spec spec;
  std::vector<MRange> ranges;
  std::int64_t large_m = 0;
  /// A trial has this many rows for each that a range counts.
  std::int64_t groups = 1;
};

Course course_for(const Spec& spec, const Plan& plan, Device device) {
  Course course{.spec = spec, .ranges = {}, .large_m = device.is_cuda() ? kLargeGpuM : kLargeM};
  if (spec.op() != Op::gemm || !spec.gemm().groups) {
    for (const MRange& whole : tuning_ranges(device)) {
      const MRange range = overlap(whole, m_of(spec));
      if (range.min <= range.max) course.ranges.push_back(range);
    }
    return course;
  }
  // Its ranges count one group's rows. Each is a launch, so they stay as few as the planner's.
  for (const Bucket& bucket : plan.buckets) course.ranges.push_back(bucket.m);
  GemmSpec timed = spec.gemm();
  timed.groups = course.groups = std::min(timed.groups.value_or(1), kTimedGroups);
  timed.m = {1, std::min(timed.m.max, kLargeGroup) * course.groups};
  course.spec = timed;
  course.large_m = kLargeGroup;
  return course;
}

/// Decides one range of M. It stops at the first noisy race.
class Contest {
 public:
  Contest(Trial& trial, const Stopwatch& stopwatch, const MRange& range, const Course& course)
      : trial_(trial),
        stopwatch_(stopwatch),
        timed_(range.min * course.groups,
               std::min(range.max, std::max(range.min, course.large_m)) * course.groups),
        extra_checks_(course.spec.op() == Op::user_template ? kTemplateChecks : 0),
        result_{.m = range, .planned_variant = trial.planned(timed_.max)} {}

  TuneResult decide(const std::vector<std::string>& names) {
    trial_.set_m(timed_.max);
    const std::vector<Entrant> entrants = enter_all(names);
    const std::optional<Entrant> challenger = fastest_other(entrants);
    if (!challenger || result_.noisy) return result_;
    result_.challenger = challenger->variant;
    const Speedup first = final_of(entrants.front(), *challenger);
    report(first);
    result_.stored = !result_.noisy && first.is_gain() && holds_at_foot() && wins_again(first);
    return result_;
  }

 private:
  /// A variant that may not be compiled has not lost, and there can be no verdict without it.
  void drop(const std::string& name, const Error& error) {
    if (error.code() == ErrorCode::not_cached) throw error;
    need_working_gpu(name, error);
    result_.dropped.emplace_back(error.what());
  }

  void need_working_gpu(const std::string& name, const Error& error) {
    if (trial_.gpu() != nullptr && error.code() == ErrorCode::system && !gpu_still_works()) {
      fail(ErrorCode::system,
           "tune: variant {} faulted or hung on the GPU, which this process cannot use again. "
           "Nothing is stored for M from {} on. {}",
           name, result_.m.min, error.what());
    }
  }

  /// After a kernel's fault, every call of the driver fails.
  bool gpu_still_works() {
    try {
      trial_.enter(result_.planned_variant);
      return true;
    } catch (const Error&) {
      return false;
    }
  }

  void report(const Speedup& speedup) {
    result_.speedup = speedup.ratio;
    result_.noise = speedup.noise;
  }

  std::vector<Series> race(const std::vector<Entrant>& entrants, const Rounds& rounds) {
    Race race;
    try {
      race = stopwatch_(trial_, entrants, rounds);
    } catch (const Error& error) {
      std::vector<std::string> names(entrants.size());
      std::ranges::transform(entrants, names.begin(), &Entrant::variant);
      need_working_gpu(fmt::to_string(fmt::join(names, " or ")), error);
      throw;
    }
    if (race.waiting_share > ContentionMeter::kMostWaiting) result_.noisy = true;
    return std::move(race.seconds);
  }

  /// Every right variant, with the planned one first. If that is wrong, nothing can be trusted.
  std::vector<Entrant> enter_all(const std::vector<std::string>& names) {
    std::vector entrants{trial_.enter(result_.planned_variant)};
    for (const std::string& name : names) {
      try {
        if (name != result_.planned_variant) entrants.push_back(trial_.enter(name));
      } catch (const Error& error) {
        drop(name, error);
      }
    }
    for (std::int64_t m = timed_.min; m < timed_.min + extra_checks_ && m <= result_.m.max; ++m) {
      trial_.check_at(m, result_.planned_variant);
      const auto is_wrong = [&](const Entrant& entrant) {
        return !is_right_at(m, entrant.variant);
      };
      entrants.erase(std::remove_if(entrants.begin() + 1, entrants.end(), is_wrong),
                     entrants.end());
    }
    return entrants;
  }

  bool is_right_at(std::int64_t m, const std::string& name) {
    try {
      trial_.check_at(m, name);
      return true;
    } catch (const Error& error) {
      drop(name, error);
      return false;
    }
  }

  /// Of those after the first.
  std::optional<Entrant> fastest_other(const std::vector<Entrant>& entrants) {
    const std::vector<Series> glance = race(entrants, kGlance);
    std::vector<Entrant> near;
    for (std::size_t i = 1; i < entrants.size(); ++i) {
      if (glance[i].front() < kFarBehind * glance[0].front()) near.push_back(entrants[i]);
    }
    if (near.empty() || result_.noisy) return std::nullopt;
    if (near.size() == 1) return near.front();
    const std::vector<Series> heats = race(near, kHeats);
    const auto against_first = [&](const Series& seconds) {
      return median_ratio(seconds, heats[0]);
    };
    return near[std::ranges::min_element(heats, {}, against_first) - heats.begin()];
  }

  Speedup final_of(const Entrant& planned, const Entrant& challenger) {
    const std::vector<Series> seconds = race({planned, challenger}, kFinal);
    const Speedup speedup = speedup_of(seconds[0], seconds[1]);
    if (speedup.noise > kMostNoise) result_.noisy = true;
    return speedup;
  }

  /// The challenger against the planner's choice, on new data. Nothing if it is wrong there.
  std::optional<Speedup> new_final_at(std::int64_t m) {
    trial_.set_m(m);
    const Entrant planned = trial_.enter(trial_.planned(m));
    try {
      return final_of(planned, trial_.enter(result_.challenger));
    } catch (const Error& error) {
      drop(result_.challenger, error);
      return std::nullopt;
    }
  }

  /// Whether the challenger is no slower at the range's smallest M.
  bool holds_at_foot() {
    if (timed_.min == timed_.max) return true;
    const std::optional<Speedup> foot = new_final_at(timed_.min);
    if (!foot) return false;
    const bool holds = !foot->is_loss() && !result_.noisy;
    if (!holds) report(*foot);
    return holds;
  }

  /// A passing disturbance, or where one set of buffers happens to lie, can decide one final.
  bool wins_again(const Speedup& first) {
    const std::optional<Speedup> second = new_final_at(timed_.max);
    if (!second) return false;
    const bool wins = second->is_gain() && !result_.noisy;
    if (!wins || second->ratio < first.ratio) report(*second);
    return wins;
  }

  Trial& trial_;
  const Stopwatch& stopwatch_;
  MRange timed_;
  std::int64_t extra_checks_;
  TuneResult result_;
};

}  // namespace

Race time_race(Trial& trial, const std::vector<Entrant>& entrants, const Rounds& rounds) {
  const ContentionMeter meter;
  std::vector<Series> seconds = trial.race(entrants, rounds);
  // A GPU times itself, whatever keeps the host busy.
  return {.seconds = std::move(seconds),
          .waiting_share = trial.gpu() == nullptr ? meter.waiting_share() : 0};
}

std::vector<TuneResult> tune(Runtime& runtime, const Spec& spec, const TuneOptions& options,
                             const Stopwatch& stopwatch) {
  Runtime::State& state = Runtime::State::of(runtime);
  const CacheFolder& folder = state.binaries.writable("tune");
  const Target target = runtime.target(options.device);
  std::vector<TuneResult> results;
  const Plan plan = make_plan(spec, target, chip_of(options.device, target));
  // A composite spec takes each group's variant from its parts, so those are what is tuned.
  for (const Spec& part : plan.parts)
    std::ranges::move(tune(runtime, part, options, stopwatch), std::back_inserter(results));
  if (!plan.parts.empty()) return results;
  std::vector<std::string> names;
  for (const Variant& variant : plan.variants) {
    if (variant.is_tunable) names.push_back(variant.name);
  }
  if (names.size() == 1 || !variant_of(spec).empty()) return {};
  folder.need_writable();  // Before any time is spent.
  const Machine machine = Machine::of(options.device, state.settings);
  Placement placement = options.in_place ? Placement::in_place : Placement::packed;
  if (options.device.is_cuda() || !has_weights(spec)) placement = Placement::any;
  const Course course = course_for(spec, plan, options.device);
  // A GPU's winner serves both placements, and every GEMM there can read its weights in place.
  Trial trial(runtime, course.spec, options.device, options.in_place || options.device.is_cuda(),
              /*fills_groups_evenly=*/true);
  for (const MRange& range : course.ranges) {
    const TuneResult& result =
        results.emplace_back(Contest(trial, stopwatch, range, course).decide(names));
    // Noise says nothing against an earlier result either, so that stays.
    if (!result.noisy) {
      const ForkGate gate;
      store_winner(
          folder, spec, target,
          {machine, range, result.stored ? result.challenger : "", result.speedup, placement});
      state.kernels.clear();
    }
    if (options.progress) options.progress(result);
  }
  return results;
}

}  // namespace measure

std::vector<TuneResult> Runtime::tune(const Spec& spec, const TuneOptions& options) {
  return measure::tune(*this, spec, options, measure::time_race);
}

}  // namespace blockjit
