#include "runtime/measure/timing.hpp"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <random>

namespace blockjit::measure {
namespace {

/// Long enough to hide the clock, and the caches that the previous contender left cold.
constexpr double kShortestSample = 0.004;
/// No first call is this slow for being cold alone.
constexpr double kLongCall = 0.2;

std::int64_t calls_per_sample(const Timer& timer) {
  if (timer(1) > kLongCall) return 1;
  std::int64_t calls = 1;
  while (timer(calls) < kShortestSample) calls *= 2;
  return calls;
}

double quantile(Series values, double share) {
  std::ranges::sort(values);
  const double place = share * static_cast<double>(values.size() - 1);
  return std::lerp(values.at(std::floor(place)), values.at(std::ceil(place)),
                   place - std::floor(place));
}

Series ratios_of(const Series& numerators, const Series& denominators) {
  Series ratios(numerators.size());
  std::ranges::transform(numerators, denominators, ratios.begin(), std::divides{});
  return ratios;
}

}  // namespace

Timer by_wall_clock(Work work) {
  return [work = std::move(work)](std::int64_t calls) {
    return seconds_of([&] {
      for (std::int64_t call = 0; call < calls; ++call) work();
    });
  };
}

std::vector<Series> interleave(const std::vector<Work>& contenders, const Rounds& rounds) {
  std::vector<Timer> timers(contenders.size());
  std::ranges::transform(contenders, timers.begin(),
                         [](const Work& work) { return by_wall_clock(std::cref(work)); });
  return interleave_timers(timers, rounds);
}

std::vector<Series> interleave_timers(const std::vector<Timer>& contenders, const Rounds& rounds) {
  std::vector<std::int64_t> calls(contenders.size());
  std::ranges::transform(contenders, calls.begin(), calls_per_sample);

  std::vector<Series> times(contenders.size());
  std::vector<std::size_t> order(contenders.size());
  std::iota(order.begin(), order.end(), 0);
  std::mt19937 random(1);
  double spent = 0;
  for (int round = 0; round < rounds.most && (round < rounds.least || spent < rounds.seconds);
       ++round) {
    std::ranges::shuffle(order, random);
    for (const std::size_t i : order) {
      const double seconds = contenders[i](calls[i]);
      times[i].push_back(seconds / static_cast<double>(calls[i]));
      spent += seconds;
    }
  }
  return times;
}

double median(Series values) { return quantile(std::move(values), 0.5); }

double median_ratio(const Series& numerators, const Series& denominators) {
  return median(ratios_of(numerators, denominators));
}

double spread(const Series& values) {
  return (quantile(values, 0.75) - quantile(values, 0.25)) / median(values);
}

Speedup speedup_of(const Series& before, const Series& after) {
  // Where code and data happen to lie in one process is worth about this much.
  constexpr double kLeastNoise = 0.03;
  // About three standard errors of a median, for normal values.
  constexpr double kErrorsASpread = 2.8;
  const Series ratios = ratios_of(before, after);
  return {
      .ratio = median(ratios),
      .noise = std::max(kLeastNoise, kErrorsASpread * spread(ratios) / std::sqrt(ratios.size()))};
}

}  // namespace blockjit::measure
