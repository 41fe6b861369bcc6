#pragma once

#include "codegen/x86/geometry_epilogue.hpp"
#include "codegen/x86/geometry_split_k.hpp"

namespace blockjit::x86 {

/// Every size that the planner and the emitters must agree on, for one route of one variant. The
/// first four fields are given, and the rest follow, with one for each part of a GEMM.
/// docs/glossary.md explains the words.
struct Geometry {
  GemmSpec spec;
  Tiling tiling;
  RouteName placement = RouteName::packed;  ///< How the weights lie in memory.
  Isa isa;

  MainLoopShape loop{spec, tiling, placement, isa};
  TileMapShape map{spec, tiling, loop, isa};
  PreparedLayout prepared{spec, tiling, loop, isa};
  WeightRow weight_row{spec, isa};
  AccumulatorLayout accumulators{loop, map, isa};
  SplitKLayout split_k{spec, tiling, map, prepared};

  /// Whether every 8 columns of the output lie in one block of the weights, and so share their
  /// scales.
  [[nodiscard]] bool vectors_share_a_scale() const {
    return spec.b.block_rows() % kYmmLanes == 0 || spec.b.block_rows() >= spec.n;
  }
  /// Whether one task sums several segments, and so needs totals beside its accumulators.
  [[nodiscard]] bool adds_segments() const { return map.segments > 1 && !tiling.splits_k; }
  /// Along a row of the weights.
  [[nodiscard]] int segment_bytes() const {
    return weight_row.bytes_for(std::int64_t{tiling.segment_chunks} * kChunk);
  }
  /// Whether each column has its own one-byte scales, at least four to a chunk. See `ScaleGroups`.
  [[nodiscard]] bool has_scale_groups() const {
    return !vectors_share_a_scale() && byte_size(spec.b.scale_type()) == 1 &&
           spec.b.block_cols() <= kChunk / 4 && spec.b.block_cols() < spec.k;
  }
  /// The run of K whose scales `BlockFrame::scales` can hold: 16 bytes of each column's, or a
  /// chunk.
  [[nodiscard]] int scale_window() const {
    return has_scale_groups() ? 16 * static_cast<int>(spec.b.block_cols()) : kChunk;
  }
  /// The bytes of one entry of `BlockFrame::scales`: a scale for each column of a block.
  [[nodiscard]] int scale_entry_bytes() const { return map.block_cols * kFloatBytes; }
};

}  // namespace blockjit::x86
