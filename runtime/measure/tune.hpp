#pragma once

#include <functional>
#include <vector>

#include "runtime/measure/trial.hpp"

namespace blockjit::measure {

struct Race {
  std::vector<Series> seconds;  ///< For each entrant and round.
  double waiting_share = 0;     ///< As `ContentionMeter` gives it.
};

/// Runs one race. Tests bring their own, to choose the times.
using Stopwatch = std::function<Race(Trial&, const std::vector<Entrant>&, const Rounds&)>;

/// The real one.
Race time_race(Trial& trial, const std::vector<Entrant>& entrants, const Rounds& rounds);

/// `Runtime::tune`, by any stopwatch.
std::vector<TuneResult> tune(Runtime& runtime, const Spec& spec, const TuneOptions& options,
                             const Stopwatch& stopwatch);

}  // namespace blockjit::measure
