#include "tools/measure/gpu_roofline.hpp"

#include <algorithm>
#include <random>

namespace blockjit::measure {
namespace {

/// Enough calls in a graph to hide the gap between two replays.
constexpr std::int64_t kLeastCalls = 8;

std::int64_t calls_of(const GpuContender& contender) {
  return round_up(kLeastCalls, contender.copies);
}

}  // namespace

double GpuComparison::share_of_copy(std::size_t contender, double bytes) const {
  Series least = bytes_per_second;
  for (double& value : least) value = bytes / value;
  return median_ratio(least, seconds.at(contender));
}

GpuRoofline::GpuRoofline(GpuStream& gpu)
    : gpu_(gpu),
      from_(4 * gpu.l2_bytes(), Copies::one, &gpu),
      to_(from_.host().size(), Copies::one, &gpu) {
  // Like the contenders' data, since constant bytes draw less power.
  std::minstd_rand random(1);
  std::ranges::generate(from_.host(), [&] { return static_cast<std::byte>(random()); });
  from_.replicate();
}

GpuComparison GpuRoofline::compare(std::vector<GpuContender> contenders, const Rounds& rounds) {
  contenders.push_back({.queue = [&] { gpu_.copy(from_.copy(0), to_.copy(0).data()); }});
  std::vector<Timer> timers;
  timers.reserve(contenders.size());
  for (const GpuContender& contender : contenders) {
    timers.push_back(gpu_.capture([&] {
      for (std::int64_t call = 0; call < calls_of(contender); ++call) contender.queue();
    }));
  }

  GpuComparison result;
  result.seconds = interleave_timers(timers, rounds);
  for (std::size_t i = 0; i < contenders.size(); ++i) {
    for (double& seconds : result.seconds[i]) seconds /= calls_of(contenders[i]);
  }
  for (const double seconds : result.seconds.back()) {
    result.bytes_per_second.push_back(2.0 * from_.host().size() / seconds);
  }
  result.seconds.pop_back();
  return result;
}

}  // namespace blockjit::measure
