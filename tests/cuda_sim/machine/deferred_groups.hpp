#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <utility>

namespace cuda_sim {

// Work that is committed in groups, as wgmma and TMA's stores are. None runs until its wait.
class DeferredGroups {
 public:
  void issue(std::function<void()> work) { pending_.emplace_back(committed_, std::move(work)); }
  void commit() { ++committed_; }

  void wait(uint64_t groups_left) {
    while (!empty() && pending_.front().first + groups_left < committed_) {
      pending_.front().second();
      pending_.pop_front();
    }
  }

  bool empty() const { return pending_.empty(); }

 private:
  std::deque<std::pair<uint64_t, std::function<void()>>> pending_;
  uint64_t committed_ = 0;
};

}  // namespace cuda_sim
