#pragma once

#include <cstdint>
#include <cstring>
#include <deque>
#include <functional>
#include <string>
#include <utility>

#include "tests/cuda_sim/error.hpp"
#include "tests/cuda_sim/machine/memory.hpp"

namespace cuda_sim {

// An mbarrier. The copies that report to it finish as late as they can: one by one, and only while
// a thread waits for the current phase.
class MemoryBarrier {
 public:
  static constexpr int64_t kMostCount = (1 << 20) - 1;

  explicit MemoryBarrier(int64_t arrivals) : expected_(arrivals), arrivals_(arrivals) {}

  bool takes_arrivals() const { return arrivals_ > 0; }
  void add_arrivals(int64_t count) { arrivals_ += count, settle(); }
  void add_bytes(int64_t count) { bytes_ += count, settle(); }

  void defer(std::function<void()> copy) { copies_.push_back(std::move(copy)); }
  // For a copy that reports its bytes. They are poison until it runs.
  void defer_bytes(uint8_t* to, uint32_t size, std::function<void()> copy) {
    std::memset(to, kPoison, size);
    defer([this, size, copy = std::move(copy)] {
      copy();
      add_bytes(-int64_t{size});
    });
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
  }

  int64_t expected_;
  int64_t arrivals_;
  int64_t bytes_ = 0;
  bool is_odd_ = false;
  std::deque<std::function<void()>> copies_;
};

}  // namespace cuda_sim
