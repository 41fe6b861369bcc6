#pragma once

#include <cstdint>
#include <vector>

#include "tools/measure/gpu_stream.hpp"
#include "tools/measure/rotation.hpp"

namespace blockjit::measure {

struct GpuContender {
  Work queue;               ///< Puts one call on the stream, with the next copy of its data.
  std::int64_t copies = 1;  ///< The calls after which it is back at the same data.
};

/// The result of `GpuRoofline::compare`, with one value a round in each series.
struct GpuComparison {
  std::vector<Series> seconds;  ///< A call of each contender.
  Series bytes_per_second;      ///< What the copy read plus wrote.

  /// The median of a contender's bytes a second over the copy's.
  [[nodiscard]] double share_of_copy(std::size_t contender, double bytes) const;
};

/// A GPU's ceiling: a device copy of several times its L2 cache. A copy as small as the contender's
/// data would be bound by its latency, and would flatter the contender.
class GpuRoofline {
 public:
  explicit GpuRoofline(GpuStream& gpu);

  /// Interleaves replays of a graph of each contender with replays of the copy.
  GpuComparison compare(std::vector<GpuContender> contenders, const Rounds& rounds);

 private:
  GpuStream& gpu_;
  Rotation from_;
  Rotation to_;
};

}  // namespace blockjit::measure
