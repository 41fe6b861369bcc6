#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "runtime/base/posix.hpp"
#include "runtime/cpu/openmp_executor.hpp"
#include "runtime/measure/multiply_peak.hpp"
#include "runtime/measure/timing.hpp"

namespace blockjit::measure {

/// What a call cannot avoid.
struct Cost {
  double bytes = 0;
  double flops = 0;
};

/// Contenders beside a device's ceilings, with one value a round in each series.
struct Comparison {
  std::vector<Series> seconds;  ///< A call of each contender.
  Series bytes_per_second{};
  Series flops_per_second{};  ///< Empty if it was not measured.

  /// Removes the last contender, which did `amount` in each call, and returns its rates.
  Series take_rates(double amount);

  /// The median of max(bytes / bandwidth, flops / peak) over a contender's time.
  [[nodiscard]] double share_of_roofline(std::size_t contender, const Cost& cost) const;
};

/// The machine's two ceilings: reading memory, and a target's `multiply_peak`.
class Roofline {
 public:
  Roofline(std::optional<int> threads, Target target);

  /// Interleaves the contenders with measurements of both ceilings, on the same threads.
  Comparison compare(std::vector<Timer> contenders, const Rounds& rounds);

  [[nodiscard]] int threads() const { return executor_.threads(); }

 private:
  OpenMpExecutor executor_;
  Mapping memory_;
  MultiplyLoop peak_;
};

}  // namespace blockjit::measure
