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
  ContentionMeter();

  /// The share of the time since construction that the worst-served thread was ready, but not run.
  [[nodiscard]] double waiting_share() const;

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::map<std::string, std::chrono::nanoseconds> waited_;  ///< By thread, at the start.
};

}  // namespace blockjit::measure
