#pragma once

#include "runtime/call/kernel_state.hpp"
#include "runtime/ops/gemm/arguments.hpp"

namespace blockjit {

/// Some rows of a dense GEMM whose arguments have passed their checks. The matrices point at row 0.
struct DenseRows {
  std::int64_t first = 0;
  std::int64_t count = 0;
  RawMatrix a;
  RawMatrix a_scales;
  RawMatrix out;
  Workspace workspace;
  Executor* executor = nullptr;
  void* stream = nullptr;
};

/// Picks the route and the variant that suit the views, and runs them.
void run_dense(const Kernel::State& kernel, const GemmWeights& weights, const DenseRows& rows);

}  // namespace blockjit
