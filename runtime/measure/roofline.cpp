#include "runtime/measure/roofline.hpp"

#include <algorithm>

#include "runtime/cpu/host.hpp"
#include "runtime/measure/rotation.hpp"

namespace blockjit::measure {
namespace {

/// One stream a thread would understate the bandwidth.
constexpr std::size_t kStreams = 4;
constexpr std::size_t kStreamBytes = std::size_t{256} << 10;
constexpr std::size_t kReadTaskBytes = kStreams * kStreamBytes;

constexpr int kFmaTasksPerThread = 64;

// The empty asm statement keeps the compiler from dropping the work.
[[gnu::always_inline]] inline void read_streams(const std::byte* start) {
  using Words = std::uint64_t __attribute__((vector_size(32), may_alias));
  Words seen{};
  for (std::size_t offset = 0; offset < kStreamBytes; offset += 2 * sizeof seen) {
#pragma GCC unroll 4
    for (std::size_t stream = 0; stream < kStreams; ++stream) {
      const auto* line = reinterpret_cast<const Words*>(start + stream * kStreamBytes + offset);
      seen |= line[0] | line[1];
    }
  }
  asm volatile("" : : "r"(seen[0] | seen[1] | seen[2] | seen[3]));
}

#ifdef __x86_64__
[[gnu::target("avx2")]]
#endif
void read_streams_wide(const std::byte* start) {
  read_streams(start);
}

}  // namespace

Series Comparison::take_rates(double amount) {
  Series rates = std::move(seconds.back());
  seconds.pop_back();
  for (double& value : rates) value = amount / value;
  return rates;
}

double Comparison::share_of_roofline(std::size_t contender, const Cost& cost) const {
  Series least(bytes_per_second.size());
  for (std::size_t round = 0; round < least.size(); ++round) {
    const double computing = flops_per_second.empty() ? 0 : cost.flops / flops_per_second[round];
    least[round] = std::max(cost.bytes / bytes_per_second[round], computing);
  }
  return median_ratio(least, seconds.at(contender));
}

Roofline::Roofline(std::optional<int> threads, Target target)
    : executor_(threads), memory_(rotation_bytes()), peak_(multiply_peak(target)) {
  std::ranges::fill(memory_.bytes(), std::byte{1});
}

Comparison Roofline::compare(std::vector<Timer> contenders, const Rounds& rounds) {
  const auto read_tasks = static_cast<std::int64_t>(memory_.bytes().size() / kReadTaskBytes);
  const std::int64_t fma_tasks = std::int64_t{kFmaTasksPerThread} * threads();
  const auto read = host_runs(Target("avx2")) ? read_streams_wide : read_streams;
  contenders.push_back(by_wall_clock([&] {
    for_each_index(executor_, read_tasks,
                   [&](std::int64_t task) { read(&memory_.bytes()[task * kReadTaskBytes]); });
  }));
  contenders.push_back(by_wall_clock(
      [&] { for_each_index(executor_, fma_tasks, [&](std::int64_t /*task*/) { peak_.run(); }); }));

  Comparison result{.seconds = interleave_timers(contenders, rounds)};
  result.flops_per_second = result.take_rates(peak_.flops * static_cast<double>(fma_tasks));
  result.bytes_per_second = result.take_rates(static_cast<double>(read_tasks * kReadTaskBytes));
  return result;
}

}  // namespace blockjit::measure
