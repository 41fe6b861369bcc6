#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include <blockjit/device.hpp>
#include <blockjit/spec.hpp>

namespace blockjit {

/// The options of `Runtime::benchmark`.
struct BenchmarkOptions {
  Device device = Device::cpu();
  /// Whether to time every variant, and not just the one that a handle runs.
  bool variants = false;
  /// Whether to time a GEMM on unpacked weights. By default they are packed if they can be.
  bool in_place = false;
};

/// The timing of one variant at one M.
struct Measurement {
  std::int64_t m = 0;
  std::string variant{};
  bool chosen = false;  ///< Whether a handle runs it at this M.
  /// Whether the planner chose it. This differs from `chosen` only after tuning.
  bool planned = false;
  /// The median time of a call.
  double seconds = 0;
  /// The interquartile range of the times, as a share of the median.
  double spread = 0;
  /// Billions of floating-point operations a second.
  double gflops = 0;
  /// Gigabytes moved a second.
  double gbps = 0;
  /// The speed as a share of the device's limit. For a GEMM on the CPU, reading memory or the
  /// vector multiply-adds set that limit, so integer and AMX kernels can pass 1. Any other kernel
  /// is compared with a copy.
  double roofline = 0;
  /// The 2-norm of the difference from the reference, divided by that of the reference.
  double error = 0;
  /// True if you should not trust this timing, because other work took the CPUs or the times varied
  /// too much.
  bool noisy = false;
};

/// What `Runtime::tune` found for one range of M.
struct TuneResult {
  MRange m{};
  /// The variant that the planner chose.
  std::string planned_variant{};
  /// The fastest of the other variants. It is empty if none came close to the planner's.
  std::string challenger{};
  /// How many times as fast the challenger is as the planner's variant.
  double speedup = 1;
  /// The uncertainty of `speedup`. To win, the challenger needs a speedup of over 1 + `noise`.
  double noise = 0;
  bool stored = false;  ///< Whether the challenger now serves this range.
  /// A message for each variant that was left out, because it gave a wrong result or did not
  /// compile.
  std::vector<std::string> dropped{};
  /// True if the machine was too busy or too unsteady to pick a winner. Nothing is then stored, and
  /// any earlier result stays.
  bool noisy = false;
};

/// The options of `Runtime::tune`.
struct TuneOptions {
  Device device = Device::cpu();
  /// Whether to tune a GEMM on unpacked weights. On the CPU, packed and unpacked weights have
  /// separate results, so tune twice if you call both ways.
  bool in_place = false;
  /// Called on the calling thread with each result, once it is stored. To stop, throw from it.
  std::function<void(const TuneResult&)> progress{};
};

}  // namespace blockjit
