#pragma once

#include <blockjit/gemm.hpp>

#include "runtime/ops/gemm/grouped.hpp"

namespace blockjit {

/// What a GEMM's call has checked so far.
struct CheckedGemm {
  const CallCheck& call;
  std::int64_t m;
  PassMatrix a;
  const GemmWeights& weights;
  PassMatrix out;
};

/// Checks the rest, and runs a GEMM that has groups, a gate or a quantized output.
void run_composite(const Kernel::State& kernel, const CheckedGemm& checked, const GemmArgs& args);

}  // namespace blockjit
