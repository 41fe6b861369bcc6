#pragma once

#include <cstdint>
#include <numeric>

#include <blockjit/spec.hpp>

#include "codegen/packed_layout.hpp"
#include "codegen/plan.hpp"
#include "codegen/sizes.hpp"

namespace blockjit::x86 {

inline constexpr int kLanes = 8;
inline constexpr int kVectorRegisters = 16;
inline constexpr int kVectorBytes = 32;
inline constexpr int kFloatBytes = 4;
inline constexpr int kPointerBytes = 8;
inline constexpr int kLineBytes = 64;

/// The decoded weights of one panel and chunk must stay in a 32 KiB L1 beside the activations.
inline constexpr int kChunk = 128;

/// The first two are for FP8 weights, `table` is for FP4 ones, and `integer` for FP4 on both sides.
enum class Decode { shift, half, table, integer };

/// What a variant chooses.
struct Tiling {
  Decode decode = Decode::shift;
  int rows = 1;        ///< Rows of activations in a register tile.
  int vectors = 1;     ///< Vectors of weights in a register tile. Their columns are a *panel*.
  int block_rows = 1;  ///< Rows that share one decoding of the weights. A multiple of `rows`.
  int panels = 1;      ///< Panels that share one pass over the activations.
};

/// Every size that the planner and the emitters must agree on.
///
/// K is cut into *chunks*, and those into *spans*, whose sums are scaled as one. The prepare stage
/// writes one *record* for each row and chunk: each span's activations, and then their scale.
/// Records lie in the order in which the multiply stage reads them: by block of rows, by chunk, by
/// row.
struct Geometry {
  GemmSpec spec;
  Tiling tiling;
  Placement placement = Placement::packed;

  [[nodiscard]] bool fp4() const { return spec.b.element() == e2m1; }
  [[nodiscard]] bool integers() const { return tiling.decode == Decode::integer; }

  /// Whether a vector's lanes run along K in one row of the weights, rather than across 8 rows.
  /// That reads row-major FP8 with no transposing, which one or two rows of activations have too
  /// little arithmetic to hide. A block is then 8 columns, and a strip is one of them.
  [[nodiscard]] bool lanes_along_k() const {
    return placement == Placement::in_place && !fp4() && tiling.block_rows <= kMostRowsAlongK &&
           spec.k % PackedLayout::kRowMultiple == 0;
  }

  /// Whether a panel's chunk is decoded into L1 before any tile runs, as the sums leave no
  /// registers for FP4's decoder. Otherwise the first tile decodes as it goes.
  [[nodiscard]] bool decodes_first() const { return fp4() && tiling.block_rows > kMostFusedRows; }
  [[nodiscard]] bool has_many_tiles() const { return tiling.block_rows > tiling.rows; }
  [[nodiscard]] bool keeps_decoded() const { return decodes_first() || has_many_tiles(); }

  /// Whether decoded weights include their scale. E2M1 times E4M3 is exact in f32, where E8M0
  /// could overflow.
  [[nodiscard]] bool folds_scales() const {
    return decodes_first() && !integers() && spec.b.scale_type() == e4m3;
  }

  /// Whether one FMA applies a row's scale and its correction to integer sums. With an E4M3 scale
  /// that is exact.
  [[nodiscard]] bool scales_integer_rows() const {
    return integers() && spec.a.scale_type() == e4m3;
  }

  /// The run of K that one entry of `BlockFrame::scales` serves.
  [[nodiscard]] int scale_run() const { return folds_scales() ? run_of(spec.b) : span(); }
  [[nodiscard]] int span() const {
    return folds_scales() ? run_of(spec.a) : std::min(run_of(spec.a), run_of(spec.b));
  }
  [[nodiscard]] int spans() const { return kChunk / span(); }
  [[nodiscard]] int chunks() const { return static_cast<int>(ceil_div(spec.k, kChunk)); }

  /// Floats that meet FP8 weights get a scale of our own: see `prepare.cpp`.
  [[nodiscard]] bool has_row_scales() const { return spec.a.scaled() || !fp4(); }
  [[nodiscard]] int activation_bytes() const { return integers() ? 1 : kFloatBytes; }
  [[nodiscard]] int row_scale_offset() const { return span() * activation_bytes(); }
  /// Integers also have a term that cancels the offset of the weights.
  [[nodiscard]] int correction_offset() const { return row_scale_offset() + kFloatBytes; }
  [[nodiscard]] int span_bytes() const {
    if (integers()) return correction_offset() + kFloatBytes;
    return row_scale_offset() + (has_row_scales() ? kVectorBytes : 0);
  }
  [[nodiscard]] int record_bytes() const { return spans() * span_bytes(); }

  /// A place along a row of the weights is counted in bytes.
  [[nodiscard]] int code_bytes(std::int64_t k) const {
    return static_cast<int>(bytes_of(spec.b.element(), k));
  }
  [[nodiscard]] PackedLayout packed() const { return PackedLayout::of(spec); }
  [[nodiscard]] int row_bytes() const { return code_bytes(spec.k); }
  [[nodiscard]] int padded_row_bytes() const {
    return static_cast<int>(packed().padded_row_bytes());
  }
  /// Where multiplying stops. FP4 has whole blocks, so it needs none of the padding.
  [[nodiscard]] int last_byte() const { return fp4() ? row_bytes() : padded_row_bytes(); }

  /// The vectors of weights in a register tile.
  [[nodiscard]] int strips() const {
    return lanes_along_k() ? kLanes / tiling.rows : tiling.vectors;
  }
  [[nodiscard]] int panels() const { return lanes_along_k() ? tiling.rows : tiling.panels; }
  [[nodiscard]] int panel_cols() const { return strips() * (lanes_along_k() ? 1 : kLanes); }
  [[nodiscard]] int block_cols() const { return panels() * panel_cols(); }

  /// Whether each 8 columns of the output lie in one block of the weights' rows.
  [[nodiscard]] bool vectors_share_a_scale() const {
    return spec.b.block_rows() % kLanes == 0 || spec.b.block_rows() >= spec.n;
  }

  /// The bytes of running totals for one output, and for one row of a block.
  [[nodiscard]] int total_bytes() const { return lanes_along_k() ? kVectorBytes : kFloatBytes; }
  [[nodiscard]] int row_total_bytes() const { return block_cols() * total_bytes(); }
  /// The bytes of one entry of `BlockFrame::scales`.
  [[nodiscard]] int scale_entry_bytes() const { return block_cols() * kFloatBytes; }

  /// A task takes several narrow blocks in turn, so that starting it costs little.
  [[nodiscard]] int task_cols() const {
    return lanes_along_k() ? tiling.vectors * kLanes : block_cols();
  }
  [[nodiscard]] std::int64_t tasks_across() const { return ceil_div(spec.n, task_cols()); }

 private:
  static constexpr int kMostRowsAlongK = 2;
  static constexpr int kMostFusedRows = 5;

  /// The longest part of a chunk in which a format never changes its scale.
  [[nodiscard]] int run_of(const Format& format) const {
    if (format.block_cols() >= spec.k && format.element() != e2m1) return kChunk;
    return static_cast<int>(std::gcd<std::int64_t>(kChunk, format.block_cols()));
  }
};

}  // namespace blockjit::x86
