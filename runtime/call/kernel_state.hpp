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
  };

  AnySpec spec;
  Device device;
  Target target;
  std::vector<Choice> choices;                     ///< In order of M.
  std::shared_ptr<const LoadedVariant> unaligned;  ///< Null if the choices take any views.
  std::optional<int> num_threads;

  [[nodiscard]] std::string_view op() const { return kOpNames.at(spec.index()); }
  [[nodiscard]] const LoadedVariant& serving(std::int64_t m) const;

  /// Checks M and the fields that the arguments of every op have, then runs.
  template <typename Args>
  void run(Launch launch, const Args& args) const {
    launch.executor = args.executor;
    launch.stream = args.stream;
    run_in(launch, args.workspace);
  }

  void run_in(Launch launch, const Workspace& workspace) const;
};

}  // namespace blockjit
