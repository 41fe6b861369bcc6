#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <utility>

#include "tests/cuda_sim/races/clock.hpp"

namespace cuda_sim {

// Work that is committed in groups, as wgmma and TMA's stores are. None runs until its wait.
class DeferredGroups {
 public:
  void issue(Time time, std::function<void()> work) {
    pending_.push_back({committed_, time, std::move(work)});
  }
  void commit() { ++committed_; }

  // Returns the time at which the last work that it ran was issued, or 0.
  Time wait(uint64_t groups_left) {
    Time finished = 0;
    for (; !empty() && pending_.front().group + groups_left < committed_; pending_.pop_front()) {
      pending_.front().run();
      finished = pending_.front().issued;
    }
    return finished;
  }

  bool empty() const { return pending_.empty(); }

 private:
  struct Work {
    uint64_t group;
    Time issued;
    std::function<void()> run;
  };

  std::deque<Work> pending_;
  uint64_t committed_ = 0;
};

}  // namespace cuda_sim
