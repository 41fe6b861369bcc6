#pragma once

#include <memory>
#include <optional>
#include <vector>

#include <blockjit/kernel.hpp>

#include "codegen/any_spec.hpp"
#include "runtime/base/loaded_variant.hpp"

namespace blockjit {

struct Kernel::State {
  struct Choice {
    MRange m;
    std::shared_ptr<const LoadedVariant> code;
    bool is_tuned = false;
  };

  AnySpec spec;
  Device device;
  Target target;
  std::vector<Choice> choices;  ///< In order of M.
  /// The same for weights that are not packed. Only tuning makes the two differ.
  std::vector<Choice> in_place_choices;
  std::shared_ptr<const LoadedVariant> unaligned;  ///< Null if the choices take any views.
  std::optional<int> num_threads;
  std::vector<State> parts{};  ///< Those of `Plan::parts`.

  [[nodiscard]] std::string_view op() const { return kOpNames.at(spec.index()); }
  /// Throws unless the spec's range holds it.
  void check_m(std::int64_t m) const;
  [[nodiscard]] const Choice& choice(std::int64_t m, RouteName route) const;
  [[nodiscard]] const LoadedVariant& serving(std::int64_t m, RouteName route) const {
    return *choice(m, route).code;
  }
  /// The most that any of its variants needs, for any M up to `max_m`.
  [[nodiscard]] std::int64_t scratch_bytes(std::int64_t max_m) const;

  /// Checks M and the fields that the arguments of every op have, then runs.
  template <typename Args>
  void run(Launch launch, const Args& args) const {
    launch.executor = args.executor;
    launch.stream = args.stream;
    run_in(launch, args.workspace);
  }

  void run_in(Launch launch, const Workspace& workspace) const;
};

/// With room to align it.
constexpr std::size_t workspace_for(std::int64_t scratch_bytes) {
  return scratch_bytes == 0 ? 0 : static_cast<std::size_t>(scratch_bytes + kScratchAlignment - 1);
}

// The scratch that a call of a composite spec needs. Each is defined beside that call.
std::int64_t composite_scratch(const GemmSpec& spec, const Kernel::State& kernel, std::int64_t m);
std::int64_t composite_scratch(const ExpertsSpec& spec, const Kernel::State& kernel,
                               std::int64_t m);

}  // namespace blockjit
