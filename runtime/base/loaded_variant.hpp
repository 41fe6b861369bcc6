#pragma once

#include <algorithm>
#include <array>
#include <utility>

#include <blockjit/executor.hpp>

#include "codegen/plan.hpp"

namespace blockjit {

/// A call whose arguments have passed every check.
struct Launch {
  Pass& block;  ///< The start of the op's argument block.
  std::int64_t m = 0;
  /// The row of the block's matrices at which those `m` rows start.
  std::int64_t first_row = 0;
  RouteName route = RouteName::always;
  /// Each stage has its tasks once for each of these.
  std::int64_t matrices = 1;
  /// If it is not 0, each stage has this many tasks, whatever the rows. A GPU's grouped GEMM may
  /// find that it has fewer.
  std::int64_t tasks = 0;
  /// Whether the views have the alignment that a GPU's fast variants need.
  bool is_aligned = true;
  /// Whether a GPU's GEMM has the scratch to split K.
  bool may_split_k = true;
  Executor* executor = nullptr;
  void* stream = nullptr;
};

/// The same for a user's template, whose call says how its one stage is cut up.
struct EntryLaunch {
  void* block = nullptr;
  /// On the CPU, the first is the number of tasks. None is 0.
  std::array<std::int64_t, 3> grid{};
  std::array<std::int64_t, 3> threads{};
  std::int64_t shared_bytes = 0;
  Executor* executor = nullptr;
  void* stream = nullptr;
};

/// A variant whose code is ready on a device. It runs stages, and knows no tile size.
class LoadedVariant {
 public:
  explicit LoadedVariant(Variant variant) : variant_(std::move(variant)) {}
  LoadedVariant(const LoadedVariant&) = delete;
  LoadedVariant& operator=(const LoadedVariant&) = delete;
  virtual ~LoadedVariant() = default;

  [[nodiscard]] const Variant& variant() const { return variant_; }

  /// The block must have its scratch, and a call on the CPU its executor.
  virtual void run(const Launch& launch) const = 0;
  virtual void run_entry(const EntryLaunch& launch) const = 0;

 protected:
  /// The place of one of the variant's routes in its list.
  [[nodiscard]] std::size_t index_of(const Route& route) const {
    return &route - variant_.routes.data();
  }

  /// Calls `body(index, stage, tasks)` for each stage of each pass, with the block set to the pass.
  template <typename Body>
  void each_stage(const Launch& launch, const Route& route, const Body& body) const {
    const std::vector<Stage>& stages = route.stages;
    Pass& pass = launch.block;
    const std::int64_t end = launch.first_row + launch.m;
    for (pass.row_begin = launch.first_row; pass.row_begin < end; pass.row_begin += pass.rows) {
      pass.rows = std::min(end - pass.row_begin, variant_.rows_per_pass);
      for (std::size_t i = 0; i < stages.size(); ++i) {
        const std::int64_t by_rows = stages[i].tasks(pass.rows) * launch.matrices;
        body(i, stages[i], launch.tasks != 0 ? launch.tasks : by_rows);
      }
    }
  }

 private:
  Variant variant_;
};

}  // namespace blockjit
