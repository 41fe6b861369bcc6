// The grouped tile map. It numbers the dense kernel's tasks for many groups as one list, so the
// threads meet once for each stage of a pass, and not once for each group.
#pragma once

#include "runtime/call/kernel_state.hpp"
#include "runtime/cpu/cpu_variant.hpp"
#include "runtime/cpu/host.hpp"
#include "runtime/ops/gemm/arguments.hpp"
#include "runtime/ops/gemm/passes.hpp"

namespace blockjit {

/// A matrix of activations or of outputs, with its scales if it has any.
struct PassMatrix {
  RawMatrix values;
  RawMatrix scales{};
  /// Whether it holds just one pass, in scratch, rather than every row of the call.
  bool is_of_pass = false;
  const int* index = nullptr;  ///< For activations: see `GemmBlock::a_rows`.

  [[nodiscard]] std::int64_t first_row(const GroupRows& group) const {
    return is_of_pass ? group.first_in_pass : group.first;
  }
};

/// A stage, with its code.
struct CpuStage {
  const Stage* stage = nullptr;
  StageFunction function = nullptr;

  static CpuStage of(const LoadedVariant& code, const Route& route, std::size_t index) {
    return {&route.stages[index], static_cast<const CpuVariant&>(code).function(route, index)};
  }
  /// For a kernel that has one variant.
  static CpuStage of(const Kernel::State& kernel, RouteName name, std::size_t index) {
    const LoadedVariant& code = *kernel.choices.front().code;
    return of(code, code.variant().route(name, 1), index);
  }

  /// The threads that a pass of `rows` deserves.
  [[nodiscard]] Executor& threads_for(std::int64_t rows, Executor& all) const {
    return rows >= stage->parallel_from_rows ? all : Executor::this_thread();
  }
};

/// Multiplies the groups of a pass, each with the variant that suits its own number of rows.
class GroupedProduct {
 public:
  /// `dense` is the part that multiplies. `gate` says which columns are gate's and which are up's.
  GroupedProduct(const Kernel::State& dense, Gate gate, const PassLimits& limits, Carver& scratch);

  void run(const GroupPass& pass, const GemmWeights& weights, const PassMatrix& a,
           const PassMatrix& out, Executor& executor) const;

  /// The dense kernel's two stages for one group, or for as many of its rows as a variant takes.
  struct Job;

 private:
  void spread_alpha(const RawMatrix& pair, std::span<float> columns) const;

  const Kernel::State& dense_;
  std::int64_t n_;
  Gate gate_;
  std::span<Job> jobs_;
  std::span<std::byte> prepared_;
  std::span<float> alphas_;  ///< For each job, a pair of alphas as one for each column.
};

}  // namespace blockjit
