#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <string>
#include <utility>

#include "tests/cuda_sim/error.hpp"
#include "tests/cuda_sim/races/clock.hpp"

namespace cuda_sim {

// An mbarrier. The copies that report to it finish as late as they can: one by one, and only while
// a thread waits for the current phase.
class MemoryBarrier {
 public:
  static constexpr int64_t kMostCount = (1 << 20) - 1;
  static constexpr uint32_t kBytes = 8;

  MemoryBarrier(int64_t arrivals, Timeline timeline)
      : expected_(arrivals), arrivals_(arrivals), timeline_(timeline) {}

  // That of the copies which report their bytes.
  Timeline timeline() const { return timeline_; }
  // What arrivals release into, and what a wait acquires: all of that up to the last phase's end.
  Clock& released() { return released_; }
  const Clock& ended() const { return ended_; }

  bool takes_arrivals() const { return arrivals_ > 0; }
  void add_arrivals(int64_t count) { arrivals_ += count, settle(); }
  void add_bytes(int64_t count) { bytes_ += count, settle(); }

  void defer(std::function<void()> copy) { copies_.push_back(std::move(copy)); }
  // For a copy that reports its bytes. Returns its time.
  Time defer_bytes(uint32_t size, std::function<void()> copy) {
    defer([this, size, time = ++copies_issued_, copy = std::move(copy)] {
      copy();
      released_.learn(timeline_, kAllLanes, time);
      add_bytes(-int64_t{size});
    });
    return copies_issued_;
  }
  bool has_copies() const { return !copies_.empty(); }

  bool has_ended(bool odd_phase) {
    while (is_odd_ == odd_phase && has_copies()) {
      copies_.front()();
      copies_.pop_front();
    }
    return is_odd_ != odd_phase;
  }

  std::string describe() const {
    return join("is in an ", is_odd_ ? "odd" : "even", " phase, and lacks ", arrivals_,
                " arrivals and ", bytes_, " bytes");
  }

 private:
  void settle() {
    if (arrivals_ != 0 || bytes_ != 0) return;
    is_odd_ = !is_odd_;
    arrivals_ = expected_;
    ended_ = released_;
  }

  int64_t expected_;
  int64_t arrivals_;
  Timeline timeline_;
  Time copies_issued_ = 0;
  Clock released_;
  Clock ended_;
  int64_t bytes_ = 0;
  bool is_odd_ = false;
  std::deque<std::function<void()>> copies_;
};

}  // namespace cuda_sim
