#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include <blockjit/device.hpp>
#include <blockjit/spec.hpp>

namespace blockjit {

struct BenchmarkOptions {
  Device device = Device::cpu();
  /// Whether to time every variant, and not just the one that a handle runs.
  bool variants = false;
  /// Whether a GEMM reads its weights as they are stored, even where they could be packed.
  bool in_place = false;
};

/// One variant at one M.
struct Measurement {
  std::int64_t m = 0;
  std::string variant{};
  bool chosen = false;   ///< Whether a handle runs it at this M.
  bool planned = false;  ///< Whether the planner chose it. Only tuning makes these two differ.
  double seconds = 0;    ///< The median for a call.
  double spread = 0;     ///< The interquartile range, as a share of the median.
  double gflops = 0;
  double gbps = 0;
  /// Its share of what the device could do. For a GEMM on the CPU that is bound by reading memory
  /// or by its vector multiply-adds, and for all else by a copy.
  double roofline = 0;
  double error = 0;  ///< Relative to the reference, in 2-norms.
  /// Whether other work took the CPUs, or the times were too unsteady, to trust this row.
  bool noisy = false;
};

/// What tuning found for one range of M.
struct TuneResult {
  MRange m{};
  std::string planned_variant{};
  /// The fastest of the others. Empty if none came near.
  std::string challenger{};
  double speedup = 1;   ///< The challenger's, over the planned variant.
  double noise = 0;     ///< What `speedup` must pass 1 by.
  bool stored = false;  ///< Whether the challenger now serves this range.
  /// Why each variant that was left out was: a wrong result, or a failure to compile.
  std::vector<std::string> dropped{};
  /// Whether the machine was too busy or too unsteady to tell. Then nothing is stored or removed.
  bool noisy = false;
};

struct TuneOptions {
  Device device = Device::cpu();
  /// As for a benchmark. On the CPU, the winners serve only the calls whose weights lie that way.
  bool in_place = false;
  /// Called on the calling thread with each result, once it is stored. To stop, throw from it.
  std::function<void(const TuneResult&)> progress{};
};

}  // namespace blockjit
