#pragma once

#include <cstdint>

#include <blockjit/gemm.hpp>

#include "codegen/plan.hpp"

namespace blockjit {

/// A call whose tensors have passed every check.
struct CheckedGemm {
  std::int64_t m = 0;
  Placement placement = Placement::packed;
  GemmBlock block;  ///< Without its scratch and its rows.
};

CheckedGemm check_gemm(const GemmSpec& spec, Target target, const GemmArgs& args);

}  // namespace blockjit
