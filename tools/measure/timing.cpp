#include "tools/measure/timing.hpp"

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <random>

namespace blockjit::measure {
namespace {

/// Long enough to hide the clock, and the caches that the previous contender left cold.
constexpr double kShortestSample = 0.004;

Timer by_wall_clock(const Work& work) {
  return [&work](std::int64_t calls) {
    return seconds_of([&] {
      for (std::int64_t call = 0; call < calls; ++call) work();
    });
  };
}

std::int64_t calls_per_sample(const Timer& timer) {
  timer(1);
  std::int64_t calls = 1;
  while (timer(calls) < kShortestSample) calls *= 2;
  return calls;
}

}  // namespace

std::vector<Series> interleave(const std::vector<Work>& contenders, const Rounds& rounds) {
  std::vector<Timer> timers(contenders.size());
  std::ranges::transform(contenders, timers.begin(), by_wall_clock);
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

double median(Series values) {
  std::ranges::sort(values);
  return (values.at((values.size() - 1) / 2) + values.at(values.size() / 2)) / 2;
}

double median_ratio(const Series& numerators, const Series& denominators) {
  Series ratios(numerators.size());
  std::ranges::transform(numerators, denominators, ratios.begin(), std::divides{});
  return median(ratios);
}

}  // namespace blockjit::measure
