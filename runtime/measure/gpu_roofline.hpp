#pragma once

#include <cstdint>
#include <vector>

#include "runtime/measure/gpu_stream.hpp"
#include "runtime/measure/roofline.hpp"
#include "runtime/measure/rotation.hpp"

namespace blockjit::measure {

struct Contender {
  Work queue;               ///< Makes or queues one call, with the next copy of its data.
  std::int64_t copies = 1;  ///< The calls after which it is back at the same data.
};

/// As `interleave`, with replays of a graph of each contender.
std::vector<Series> interleave_graphs(GpuStream& gpu, const std::vector<Contender>& contenders,
                                      const Rounds& rounds);

/// A GPU's ceiling: a device copy of several times its L2 cache. A copy as small as the contender's
/// data would be bound by its latency, and would flatter the contender.
class GpuRoofline {
 public:
  explicit GpuRoofline(GpuStream& gpu);

  /// Its bandwidth is what the copy read plus wrote.
  Comparison compare(std::vector<Contender> contenders, const Rounds& rounds);

 private:
  GpuStream& gpu_;
  Rotation from_;
  Rotation to_;
};

}  // namespace blockjit::measure
