#pragma once

#include <memory>

#include "codegen/x86/micro_kernel.hpp"
#include "codegen/x86/tile_map.hpp"
#include "codegen/x86/weight_scales.hpp"

namespace blockjit::x86 {

/// The *main loop*: it fills one block's accumulators, going along K a chunk at a time. For each
/// chunk it loads the weights' scales, and runs the micro-kernel on each panel.
class MainLoop : StageContext {
 public:
  explicit MainLoop(const StageContext& context);

  void begin_task() { micro_kernel_.begin_task(); }
  /// A block is `begin_block`, then each of the task's segments in order, then `end_block`.
  void begin_block(const RowBlock& rows);
  /// Sums the segment at `BlockFrame::start` from zero, and leaves that at the next one.
  void emit_segment(const RowBlock& rows);
  void end_block() { source_->end_block(); }
  void end_task() { micro_kernel_.end_task(); }

 private:
  void chunk(const RowBlock& rows);
  void add_lanes(const RegExp& accumulators);

  std::unique_ptr<WeightSource> source_;
  WeightScales scales_;
  MicroKernel micro_kernel_;
  Address activations_;  ///< The current chunk's first prepared row.
};

}  // namespace blockjit::x86
