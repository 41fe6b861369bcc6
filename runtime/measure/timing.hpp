#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <vector>

namespace blockjit::measure {

using Work = std::function<void()>;

/// Makes this many calls, and returns their seconds by a clock of its own.
using Timer = std::function<double(std::int64_t calls)>;

/// One value for each round of a comparison.
using Series = std::vector<double>;

struct Rounds {
  int least = 3;
  int most = 31;
  double seconds = 1.0;  ///< After `least` rounds, no new one starts once this much time is spent.
};

template <typename Body>
double seconds_of(const Body& body) {
  const auto start = std::chrono::steady_clock::now();
  body();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

Timer by_wall_clock(Work work);

/// Times every contender once a round, after a warm-up, and returns each one's seconds a call.
/// Each round has its own order, because what ran just before can change a time by 5%.
///
/// A shared machine's speed drifts within seconds, so compare contenders with `median_ratio`,
/// which pairs the values of one round.
std::vector<Series> interleave(const std::vector<Work>& contenders, const Rounds& rounds);
std::vector<Series> interleave_timers(const std::vector<Timer>& contenders, const Rounds& rounds);

double median(Series values);
double median_ratio(const Series& numerators, const Series& denominators);
/// The interquartile range, as a share of the median.
double spread(const Series& values);

struct Speedup {
  double ratio = 1;
  /// How far from 1 chance could put it.
  double noise = 0;

  [[nodiscard]] bool is_gain() const { return ratio > 1 + noise; }
  [[nodiscard]] bool is_loss() const { return ratio < 1 - noise; }
};

/// Of `after` over `before`, which are the seconds of the same rounds.
Speedup speedup_of(const Series& before, const Series& after);

}  // namespace blockjit::measure
