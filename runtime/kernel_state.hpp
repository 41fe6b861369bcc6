#pragma once

#include <memory>
#include <optional>
#include <vector>

#include <blockjit/kernel.hpp>

#include "codegen/any_spec.hpp"
#include "runtime/cpu/loaded_variant.hpp"

namespace blockjit {

/// A call whose tensors have passed every check.
struct Launch {
  Pass& block;  ///< The start of the op's argument block.
  std::int64_t m = 0;
  std::size_t route = 0;
  std::int64_t matrices = 1;
  Workspace workspace;
  Executor* executor = nullptr;
};

struct Kernel::State {
  struct Choice {
    MRange m;
    std::shared_ptr<const LoadedVariant> code;
  };

  AnySpec spec;
  Target target;
  std::vector<Choice> choices;  ///< In order of M.
  std::optional<int> num_threads;

  [[nodiscard]] std::string_view op() const { return kOpNames.at(spec.index()); }
  [[nodiscard]] const LoadedVariant& serving(std::int64_t m) const;
  /// Checks M and the workspace, then runs.
  void run(const Launch& launch) const;
};

}  // namespace blockjit
