#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include <blockjit/runtime.hpp>

#include "runtime/measure/problem.hpp"

namespace blockjit::measure {

/// The ends of a range, and the usual batch sizes between them.
std::set<std::int64_t> sample_m(const MRange& range);

/// Checks and times one spec's variants, for any op on any device, at one M at a time.
class Trial {
 public:
  Trial(Runtime& runtime, const Spec& spec, Device device, bool in_place,
        bool fills_groups_evenly = false);

  /// Null for the CPU.
  [[nodiscard]] GpuStream* gpu() const { return gpu_.get(); }
  /// The planner's choice.
  [[nodiscard]] std::string planned(std::int64_t m) const;

  /// Makes new data. Entrants from before are void.
  void set_m(std::int64_t m) { problem_->set_m(m); }
  /// A variant by name, or else the handle's own. Throws `wrong_result`, or why it cannot compile.
  Entrant enter(const std::string& variant);
  /// Checks a variant at another M, on data of its own, and throws as `enter` does.
  void check_at(std::int64_t m, const std::string& variant);
  /// The seconds of a call, for each entrant and round.
  std::vector<Series> race(const std::vector<Entrant>& entrants, const Rounds& rounds);

  struct Heat {
    std::vector<Measurement> rows;
    Comparison comparison;  ///< Of the rows, and then of the peers.
  };
  /// The handle's variant or all, interleaved with the device's ceilings and with any `peers`.
  Heat measure(std::int64_t m, bool every_variant, const std::vector<Entrant>& peers = {});

 private:
  Comparison compare(const std::vector<Contender>& contenders, const Rounds& rounds);

  Runtime& runtime_;
  Spec spec_;
  std::optional<int> threads_;
  std::unique_ptr<GpuStream> gpu_;
  std::unique_ptr<Problem> problem_;
  std::unique_ptr<Problem> untimed_;
  std::int64_t untimed_m_ = 0;
  /// So that each is compiled, and its errors are shown, for one M and not for all.
  std::map<std::string, Error> uncompilable_;
  std::optional<Roofline> cpu_ceiling_;
  std::optional<GpuRoofline> gpu_ceiling_;
};

}  // namespace blockjit::measure
