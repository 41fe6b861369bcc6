#pragma once

#include "codegen/x86/tile_map.hpp"

namespace blockjit::x86 {

/// Adds up a block's segments of K into `BlockFrame::totals`: from zero and in order, whichever
/// tasks computed them.
class SegmentSums : StageContext {
 public:
  SegmentSums(const StageContext& context, const RowBlock& rows)
      : StageContext(context), rows_(rows) {}

  /// Adds the task's own segments. `segment` fills the accumulators, and moves on to the next.
  void add_own(const Emit& segment);

  /// If K is split, this follows. It leaves the task's sums in scratch, and jumps to
  /// `not_last` unless it is the last of its block to do so. So no task waits for another.
  void add_shared(const Label& not_last);

 private:
  [[nodiscard]] int step() const { return static_cast<int>(temp_.getBit()) / 8; }
  void zero_totals();
  void add(const Address& totals, const Address& sums);
  void each_vector(const RegExp& sums, const std::function<void(const Address&, int col)>& body);

  const RowBlock& rows_;
  /// With lanes along K, a block has only 8 columns.
  Vector temp_ = geometry.loop.lanes_along_k ? ymm0 : as.vector(0);
};

/// Emits the body of the stage that zeroes the counts of `SplitKLayout`. It is one task.
void emit_clear_counts(Assembler& as, const Geometry& geometry);

}  // namespace blockjit::x86
