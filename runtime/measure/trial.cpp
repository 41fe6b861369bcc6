#include "runtime/measure/trial.hpp"

#include <fmt/format.h>

#include "codegen/any_spec.hpp"
#include "runtime/chip.hpp"
#include "runtime/measure/contention.hpp"
#include "runtime/measure/memcpy_problem.hpp"
#include "runtime/runtime_state.hpp"

namespace blockjit {
namespace measure {
namespace {

/// Events are steadier than a shared CPU's clock, so fewer rounds are enough.
constexpr Rounds kGpuRounds{.most = 15};
/// A median of times that spread more than this says little.
constexpr double kMostSpread = 0.3;

std::vector<Work> calls_of(const std::vector<Contender>& contenders) {
  std::vector<Work> calls(contenders.size());
  std::ranges::transform(contenders, calls.begin(), &Contender::queue);
  return calls;
}

std::vector<Contender> contenders_of(const std::vector<Entrant>& entrants) {
  std::vector<Contender> contenders(entrants.size());
  std::ranges::transform(entrants, contenders.begin(), &Entrant::contender);
  return contenders;
}

}  // namespace

std::int64_t group_rows(const Spec& spec, std::int64_t m) {
  if (spec.op() == Op::experts) return ceil_div(m * spec.experts().top_k, spec.experts().count);
  return spec.op() == Op::gemm ? ceil_div(m, spec.gemm().groups.value_or(1)) : m;
}

std::set<std::int64_t> sample_m(const MRange& range) {
  constexpr std::int64_t kLargestEnd = 16384;
  std::set<std::int64_t> sizes{range.min};
  for (const std::int64_t m : {4, 16, 64, 128, 512}) {
    if (m > range.min && m < range.max) sizes.insert(m);
  }
  if (range.max <= kLargestEnd) sizes.insert(range.max);
  return sizes;
}

Trial::Trial(Runtime& runtime, const Spec& spec, Device device, bool in_place,
             bool fills_groups_evenly)
    : runtime_(runtime),
      spec_(spec),
      threads_(Runtime::State::of(runtime).settings.num_threads),
      gpu_(device.is_cuda() ? GpuStream::open(device) : nullptr),
      problem_(problem_for(
          spec, {.runtime = runtime,
                 .gpu = gpu(),
                 .weights = {in_place || !can_be_packed(spec, device.is_cuda()) ? Weights::in_place
                                                                                : Weights::packed},
                 .fills_groups_evenly = fills_groups_evenly})) {}

std::string Trial::planned(std::int64_t m) const {
  const Target target = runtime_.target(device_of(gpu()));
  const std::vector<Spec> parts = parts_of(spec_, target);
  const Spec& dense = parts.empty() ? spec_ : parts.front();
  // A part takes no more rows than a pass has.
  const std::int64_t rows = std::min(group_rows(spec_, m), m_of(dense).max);
  const Plan plan = make_plan(with_choice(dense, rows, variant_of(spec_)), target,
                              chip_of(device_of(gpu()), target));
  return plan.variants[plan.buckets.back().variant].name;
}

Entrant Trial::enter(const std::string& variant) {
  const Spec spec = variant.empty() ? spec_ : with_choice(spec_, m_of(spec_), variant);
  std::optional<Loader::Unrecorded> unrecorded;
  if (!variant.empty()) unrecorded.emplace();
  if (const auto known = uncompilable_.find(variant); known != uncompilable_.end())
    throw Error(known->second);
  try {
    return problem_->enter(spec);
  } catch (const Error& error) {
    if (error.code() == ErrorCode::compile_failed) {
      uncompilable_.try_emplace(variant, error.code(),
                                fmt::format("variant {} does not compile", variant));
    }
    throw;
  }
}

void Trial::check_at(std::int64_t m, const std::string& variant) {
  if (!untimed_)
    untimed_ = problem_for(spec_, {.runtime = runtime_, .gpu = gpu(), .copies = Copies::one});
  if (std::exchange(untimed_m_, m) != m) untimed_->set_m(m);
  const Loader::Unrecorded unrecorded;
  untimed_->enter(with_choice(spec_, m_of(spec_), variant));
}

std::vector<Series> Trial::race(const std::vector<Entrant>& entrants, const Rounds& rounds) {
  const std::vector<Contender> contenders = contenders_of(entrants);
  return gpu_ ? interleave_graphs(*gpu_, contenders, rounds)
              : interleave(calls_of(contenders), rounds);
}

Comparison Trial::compare(const std::vector<Contender>& contenders, const Rounds& rounds) {
  if (gpu_) {
    if (!gpu_ceiling_) gpu_ceiling_.emplace(*gpu_);
    return gpu_ceiling_->compare(contenders, kGpuRounds);
  }
  std::vector<Work> calls = calls_of(contenders);
  if (has_weights(spec_)) {
    if (!cpu_ceiling_) cpu_ceiling_.emplace(threads_, runtime_.target());
    std::vector<Timer> timers(calls.size());
    std::ranges::transform(calls, timers.begin(), by_wall_clock);
    return cpu_ceiling_->compare(timers, rounds);
  }
  const double bytes = problem_->cost().bytes;
  MemcpyProblem copy(static_cast<std::size_t>(bytes), threads_);
  calls.emplace_back([&] { copy.run(); });
  Comparison result{.seconds = interleave(calls, rounds)};
  result.bytes_per_second = result.take_rates(bytes);
  return result;
}

Trial::Heat Trial::measure(std::int64_t m, bool every_variant, const std::vector<Entrant>& peers) {
  set_m(m);
  std::vector entrants{enter("")};
  const std::string chosen = entrants.front().variant;
  if (const auto names = runtime_.variants(spec_, device_of(gpu()));
      every_variant && names.size() > 1) {
    entrants.clear();
    for (const std::string& name : names) {
      try {
        entrants.push_back(enter(name));
      } catch (const Error& error) {
        // A template may rule out some of its sweep, as by a `static_assert`.
        if (error.code() != ErrorCode::compile_failed) throw;
        Runtime::State::of(runtime_).log.write(LogLevel::warn,
                                               fmt::format("left out: {}", error.what()));
      }
    }
  }
  std::vector<Contender> contenders = contenders_of(entrants);
  for (const Entrant& peer : peers) contenders.push_back(peer.contender);

  const ContentionMeter meter;
  Heat heat{.rows = {},
            .comparison = compare(contenders, {.seconds = entrants.size() > 1 ? 3.0 : 1.0})};
  const bool is_busy = !gpu_ && meter.waiting_share() > ContentionMeter::kMostWaiting;
  const Cost cost = problem_->cost();
  for (const Entrant& entrant : entrants) {
    const std::size_t index = heat.rows.size();
    const double seconds = median(heat.comparison.seconds[index]);
    const double own_spread = spread(heat.comparison.seconds[index]);
    heat.rows.push_back({.m = m,
                         .variant = entrant.variant,
                         .chosen = entrant.variant == chosen,
                         .planned = entrant.variant == planned(m),
                         .seconds = seconds,
                         .spread = own_spread,
                         .gflops = cost.flops / seconds / 1e9,
                         .gbps = cost.bytes / seconds / 1e9,
                         .roofline = heat.comparison.share_of_roofline(index, cost),
                         .error = entrant.error,
                         .noisy = is_busy || own_spread > kMostSpread});
  }
  return heat;
}

}  // namespace measure

std::vector<Measurement> Runtime::benchmark(const Spec& spec, const BenchmarkOptions& options) {
  measure::Trial trial(*this, spec, options.device, options.in_place);
  std::vector<Measurement> rows;
  for (const std::int64_t m : measure::sample_m(m_of(spec))) {
    std::ranges::move(trial.measure(m, options.variants).rows, std::back_inserter(rows));
  }
  return rows;
}

}  // namespace blockjit
