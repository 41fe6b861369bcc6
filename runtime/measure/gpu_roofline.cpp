#include "runtime/measure/gpu_roofline.hpp"

#include <algorithm>
#include <random>

namespace blockjit::measure {
namespace {

/// Enough calls in a graph to hide the gap between two replays.
constexpr std::int64_t kLeastCalls = 8;

std::int64_t calls_of(const Contender& contender) {
  return round_up(kLeastCalls, contender.copies);
}

}  // namespace

std::vector<Series> interleave_graphs(GpuStream& gpu, const std::vector<Contender>& contenders,
                                      const Rounds& rounds) {
  std::vector<Timer> timers;
  timers.reserve(contenders.size());
  for (const Contender& contender : contenders) {
    timers.push_back(gpu.capture([&] {
      for (std::int64_t call = 0; call < calls_of(contender); ++call) contender.queue();
    }));
  }
  std::vector<Series> all = interleave_timers(timers, rounds);
  for (std::size_t i = 0; i < contenders.size(); ++i) {
    for (double& seconds : all[i]) seconds /= calls_of(contenders[i]);
  }
  return all;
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

Comparison GpuRoofline::compare(std::vector<Contender> contenders, const Rounds& rounds) {
  contenders.push_back({.queue = [&] { gpu_.copy(from_.copy(0), to_.copy(0).data()); }});
  Comparison result{.seconds = interleave_graphs(gpu_, contenders, rounds)};
  result.bytes_per_second = result.take_rates(2.0 * from_.host().size());
  return result;
}

}  // namespace blockjit::measure
