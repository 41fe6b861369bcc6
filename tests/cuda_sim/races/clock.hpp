#pragma once

#include <cstdint>
#include <vector>

#include "tests/cuda_sim/machine/program.hpp"

namespace cuda_sim {

// A *timeline* is a series of accesses that become ordered from the earliest on: one warp's loads
// and stores, its cp.async copies, or the copies that report to one mbarrier. Times start at 1.
using Timeline = uint32_t;
using Time = int32_t;

// A vector clock: for each lane of each timeline, the latest time that happens before some point.
// Lanes mostly agree, so it keeps one time for a whole timeline, and a list of lanes that are
// ahead.
class Clock {
 public:
  // The lanes whose accesses at that time happen before this point.
  LaneMask known(Timeline timeline, Time time) const {
    return whole(timeline) >= time ? kAllLanes : lanes_ahead(timeline, time);
  }

  void learn(Timeline timeline, LaneMask lanes, Time time);
  void join(const Clock& other);
  // Raises `to` to what is known of `from`.
  void carry_over(Timeline from, Timeline to);

 private:
  struct Lead {
    Timeline timeline;
    LaneMask lanes;
    Time time;
  };

  Time whole(Timeline timeline) const { return timeline < whole_.size() ? whole_[timeline] : 0; }
  LaneMask lanes_ahead(Timeline timeline, Time time) const;
  void drop_overtaken();

  std::vector<Time> whole_;
  std::vector<Lead> leads_;  // A lane of a timeline is in at most one.
};

}  // namespace cuda_sim
