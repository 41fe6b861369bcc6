#pragma once

#include "codegen/x86/assembler.hpp"
#include "codegen/x86/geometry.hpp"

namespace blockjit::x86 {

// The registers of the micro-kernel. Outside it, these and every vector register are free.
inline constexpr Reg64 kActivations = rdi;
inline constexpr Reg64 kIndex = rsi;  ///< In bytes, along a row of the weights.
inline constexpr Reg64 kIndexEnd = rcx;
/// Shares rcx with `kIndexEnd`, and is saved around loops that use that.
inline constexpr Reg64 kScales = rcx;
inline constexpr Reg64 kPrefetch = rdx;
inline constexpr Reg64 kDecoded = rax;
/// r8 to r15 belong to the `WeightSource`. Once a chunk has been decoded ahead, they are free.
inline Reg64 strip_register(int strip) { return Reg64(Operand::R8 + strip); }

/// What the parts of the multiply stage share while they work on one block of the output.
struct BlockFrame {
  Address first_col;  ///< Of the block, in the output.
  Address cols;       ///< The block's columns that exist.
  Address panel_col;  ///< Of the current panel, in the block.
  Address start;      ///< Of the current chunk, in bytes along a row of the weights.
  Address end;
  Address task_start;    ///< Of the task's part of K, in the same bytes.
  Address chunk_scales;  ///< Where in `scales` the current chunk's are.
  RegExp accumulators;   ///< f32 [block_rows][panels][strips][lanes]
  /// The sum of the segments, with rows as far apart. With one segment, it is `accumulators`.
  RegExp totals;
  RegExp scales;  ///< f32 [scale_window / weight_scale_run][block_cols]: the weights' scales.
  RegExp nans;    ///< For FP8 as f32, each column's NaN summary: see `PackedLayout`.

  BlockFrame(Assembler& as, const Geometry& geometry)
      : first_col(as.variable()),
        cols(as.variable()),
        panel_col(as.variable()),
        start(as.variable()),
        end(as.variable()),
        task_start(as.variable()),
        chunk_scales(as.variable()),
        accumulators(as.stack(geometry.tiling.block_rows * geometry.accumulators.row_bytes)),
        totals(geometry.adds_segments()
                   ? as.stack(geometry.tiling.block_rows * geometry.accumulators.row_bytes)
                   : accumulators),
        scales(as.stack(geometry.scale_window() / geometry.loop.weight_scale_run *
                        geometry.scale_entry_bytes())),
        nans(as.stack(geometry.map.block_cols * kFloatBytes)) {}
};

/// What the emitters of the multiply stage all need.
struct StageContext {
  Assembler& as;
  const Geometry& geometry;
  const BlockFrame& frame;

  /// The current panel's part of an array that has `bytes` for each column of the block. The
  /// address may use `temp`.
  [[nodiscard]] RegExp at_panel(const RegExp& array, int bytes, const Reg64& temp) const {
    if (geometry.map.panels == 1) return array;
    as.imul(temp, frame.panel_col, bytes);
    return array + temp;
  }

  /// `column` = the block's column `in_block` in the output, or the last one if that is past N.
  void clamped_column(const Reg64& column, const RegExp& in_block) const {
    as.lea(column, ptr[in_block]);
    as.add(column, frame.first_col);
    as.clamp(column, geometry.spec.n - 1);
  }
};

}  // namespace blockjit::x86
