#pragma once

#include "codegen/x86/block_frame.hpp"

namespace blockjit::x86 {

/// Loads one-byte scales into `BlockFrame::scales` by *groups*: four scales of one column. In every
/// layout but `colmajor` those are neighbours in memory, and fill a lane. With small blocks,
/// loading scales one by one would take as long as multiplying.
///
/// Both loads start `kOffset` bytes into each column's scales. They jump to `has_nan` if they meet
/// one, which is rare, and spares the rest two instructions in every seven.
class ScaleGroups : StageContext {
 public:
  static constexpr Reg64 kOffset = rax;

  /// `first_scales` has a pointer to the scales of each column of the block.
  ScaleGroups(const StageContext& context, const RegExp& first_scales)
      : StageContext(context), first_scales_(first_scales) {}

  /// A whole chunk's.
  void load_chunk(const Label& has_nan);
  /// A whole `Geometry::scale_window`'s, which takes fewer instructions. They must be row-major.
  void load_window(const Label& has_nan);

 private:
  void each_eight_columns(const Label& has_nan, const std::function<std::vector<Ymm>()>& load);
  RegExp row(int lane);
  void gather(int groups);
  void widen(const Ymm& group, const RegExp& entries);
  void store_block(const RegExp& entries, int block, const Ymm& scales);

  RegExp first_scales_;
};

}  // namespace blockjit::x86
