#pragma once

#include <cstdint>
#include <cstring>
#include <deque>

#include "tests/cuda_sim/machine/memory.hpp"
#include "tests/cuda_sim/races/clock.hpp"

namespace cuda_sim {

// One thread's unfinished cp.async copies. A GPU may write at any time from the issue to the wait,
// so the destination is poison for all that time. That exposes a read before the wait, and also a
// copy issued while another warp still needs the old bytes.
class AsyncCopies {
 public:
  void issue(uint8_t* to, uint32_t size, const uint8_t* from, uint32_t from_size) {
    std::memset(to, kPoison, size);
    pending_.push_back({to, from, size, from_size, committed_});
  }

  void commit(Time time) { ++committed_, commit_times_.push_back(time); }

  // Returns the time of the last commit that it waited for, or 0.
  Time wait(uint64_t groups_left) {
    while (!pending_.empty() && pending_.front().group + groups_left < committed_) finish_one();
    Time finished = 0;
    for (; commit_times_.size() > groups_left; commit_times_.pop_front()) {
      finished = commit_times_.front();
    }
    return finished;
  }

  // For a barrier that waits for the copies issued so far, whatever their groups.
  uint64_t issued() const { return finished_ + pending_.size(); }
  void finish_first(uint64_t count) {
    while (finished_ < count) finish_one();
  }

  void clear() { pending_.clear(), commit_times_.clear(); }

 private:
  struct Copy {
    uint8_t* to;
    const uint8_t* from;
    uint32_t size;
    uint32_t from_size;
    uint64_t group;
  };

  void finish_one() {
    const Copy& copy = pending_.front();
    std::memset(copy.to, 0, copy.size);
    if (copy.from_size != 0) std::memcpy(copy.to, copy.from, copy.from_size);
    pending_.pop_front();
    ++finished_;
  }

  std::deque<Copy> pending_;
  std::deque<Time> commit_times_;  // Of the groups that have not been waited for.
  uint64_t finished_ = 0;
  uint64_t committed_ = 0;
};

}  // namespace cuda_sim
