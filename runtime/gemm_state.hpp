#pragma once

#include <memory>
#include <optional>
#include <vector>

#include <blockjit/gemm.hpp>

#include "runtime/cpu/loaded_variant.hpp"

namespace blockjit {

struct GemmKernel::State {
  struct Choice {
    MRange m;
    std::shared_ptr<const LoadedVariant> code;
  };

  GemmSpec spec;
  Target target;
  std::vector<Choice> choices;  ///< In order of M.
  std::optional<int> num_threads;

  [[nodiscard]] const LoadedVariant& serving(std::int64_t m) const;
};

}  // namespace blockjit
