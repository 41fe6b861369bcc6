#pragma once

#include <chrono>
#include <map>
#include <string>

namespace blockjit::measure {

/// Tells whether other work took this process's CPUs while it was timing something.
///
/// Times alone cannot: under a steady load they are steady too, but favour other variants than on
/// the idle machine. So this reads how long Linux kept each thread waiting for a CPU.
class ContentionMeter {
 public:
  /// Times are not to be trusted if a thread waited for more than this share of them.
  static constexpr double kMostWaiting = 0.1;

  ContentionMeter();

  /// The share of the time since construction that the worst-served thread was ready, but not run.
  /// The time in which this thread gave up on a stalling team counts too.
  [[nodiscard]] double waiting_share() const;

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::map<std::string, std::chrono::nanoseconds> waited_;  ///< By thread, at the start.
  std::chrono::steady_clock::duration alone_;
};

}  // namespace blockjit::measure
