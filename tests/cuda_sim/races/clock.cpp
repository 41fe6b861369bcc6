#include "tests/cuda_sim/races/clock.hpp"

#include <algorithm>

namespace cuda_sim {

void Clock::learn(Timeline timeline, LaneMask lanes, Time time) {
  lanes &= ~known(timeline, time);
  if (lanes == 0) return;
  LaneMask covered = lanes;
  Time earliest = time;
  Lead added{timeline, lanes, time};
  for (Lead& lead : leads_) {
    if (lead.timeline != timeline) continue;
    covered |= lead.lanes;
    if (lead.time == time) added.lanes |= lead.lanes;
    lead.lanes &= ~added.lanes;
    if (lead.lanes != 0) earliest = std::min(earliest, lead.time);
  }
  leads_.push_back(added);
  if (covered == kAllLanes) {
    if (timeline >= whole_.size()) whole_.resize(timeline + 1);
    whole_[timeline] = earliest;
  }
  drop_overtaken();
}

void Clock::join(const Clock& other) {
  if (whole_.size() < other.whole_.size()) whole_.resize(other.whole_.size());
  std::ranges::transform(whole_, other.whole_, whole_.begin(), std::ranges::max);
  drop_overtaken();
  for (const Lead& lead : other.leads_) learn(lead.timeline, lead.lanes, lead.time);
}

void Clock::carry_over(Timeline from, Timeline to) {
  learn(to, kAllLanes, whole(from));
  std::vector<Lead> ahead;
  std::ranges::copy_if(leads_, std::back_inserter(ahead),
                       [&](const Lead& lead) { return lead.timeline == from; });
  for (const Lead& lead : ahead) learn(to, lead.lanes, lead.time);
}

LaneMask Clock::lanes_ahead(Timeline timeline, Time time) const {
  LaneMask lanes = 0;
  for (const Lead& lead : leads_) {
    if (lead.timeline == timeline && lead.time >= time) lanes |= lead.lanes;
  }
  return lanes;
}

void Clock::drop_overtaken() {
  std::erase_if(leads_, [&](const Lead& lead) {
    return lead.lanes == 0 || lead.time <= whole(lead.timeline);
  });
}

}  // namespace cuda_sim
