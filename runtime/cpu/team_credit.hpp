#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>

namespace blockjit {

/// Decides when a calling thread does better without its OpenMP team.
///
/// A parallel region ends only once every thread of the team has arrived. On a busy machine, one
/// that has lost its CPU makes a call of microseconds wait for a whole time slice. So this sets the
/// time that the team has lately saved against the time lost in such stalls. When the losses are
/// the greater, the caller works alone for a while, and then tries the team again.
class TeamCredit {
 public:
  using Clock = std::chrono::steady_clock;
  using Duration = Clock::duration;

  /// Work that takes this long alone gains more from the team than a stall can cost.
  static constexpr Duration kLongWork = std::chrono::milliseconds(20);

  /// One parallel region, as its caller saw it.
  struct Region {
    int threads = 0;
    std::int64_t tasks = 0;
    std::int64_t own_tasks = 0;
    Duration working{};  ///< On its own tasks.
    Duration waiting{};  ///< For the team, before those and after.
  };

  constexpr TeamCredit() noexcept = default;

  [[nodiscard]] bool prefers_alone(Clock::time_point now) const { return now < alone_until_; }

  void add(const Region& region, Clock::time_point now) {
    if (region.own_tasks == 0) return;
    const Duration saved = region.working / region.own_tasks * (region.tasks - region.own_tasks);
    const Duration lost = region.waiting > kShortestStall ? region.waiting : Duration{};
    // A caller that lost its own CPU overrates what was saved, so each region's gain is capped.
    credit_ += std::min(saved - lost, kShortestStall * (region.threads - 1));
    credit_ = std::min(credit_, kMostCredit);
    if (credit_ >= Duration{}) return;
    alone_until_ = now + std::min(-credit_ * kAloneOverLost, kLongestAlone);
    credit_ = {};
  }

 private:
  /// Waking a thread takes far less, and a time slice more.
  static constexpr Duration kShortestStall = std::chrono::milliseconds(1);
  /// It lets an idle machine's rare stalls pass.
  static constexpr Duration kMostCredit = std::chrono::milliseconds(30);
  /// So that trying the team again costs a twentieth of the time.
  static constexpr int kAloneOverLost = 20;
  static constexpr Duration kLongestAlone = std::chrono::milliseconds(250);

  Duration credit_{};
  Clock::time_point alone_until_;
};

}  // namespace blockjit
