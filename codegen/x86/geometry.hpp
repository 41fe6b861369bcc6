#pragma once

#include <cstdint>
#include <numeric>

#include <blockjit/spec.hpp>

#include "codegen/packed_layout.hpp"
#include "codegen/plan.hpp"
#include "codegen/sizes.hpp"
#include "codegen/x86/isa.hpp"

namespace blockjit::x86 {

/// The multiply loops use the widest vectors that there are. What runs around them, once for a
/// chunk or a block, works on ymm registers for every target.
inline constexpr int kYmmLanes = 8;
inline constexpr int kYmmBytes = 32;
inline constexpr int kFloatBytes = 4;
inline constexpr int kPairBytes = 4;
inline constexpr int kPointerBytes = 8;
inline constexpr int kLineBytes = 64;

/// The decoded weights of one panel and chunk must stay in a 32 KiB L1 beside the activations.
inline constexpr int kChunk = 128;

/// What weights become, and so what multiplies them.
enum class Decode {
  shift,    ///< FP8 to f32, or MXFP4 for one row. Subnormal codes become denormals.
  half,     ///< FP8 to f32.
  table,    ///< FP4 to f32.
  integer,  ///< FP4 to bytes, where the activations are FP4 too.
  dot,      ///< Either to *pairs* of bf16, for `vdpbf16ps`.
  tile,     ///< The same, for AMX.
};

/// What a variant chooses.
struct Tiling {
  Decode decode = Decode::shift;
  int rows = 1;        ///< Rows of activations in a register tile.
  int vectors = 1;     ///< Vectors of weights in a register tile. Their columns are a *panel*.
  int block_rows = 1;  ///< Rows that share one decoding of the weights. A multiple of `rows`.
  int panels = 1;      ///< Panels that share one pass over the activations.
  int sets = 1;        ///< Sums for each output, where one could not hide the latency of adding.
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
  Isa isa = Isa::avx2;

  [[nodiscard]] bool wide() const { return is_wide(isa); }
  [[nodiscard]] int lanes() const { return lanes_of(isa); }
  [[nodiscard]] int vector_bytes() const { return lanes() * kFloatBytes; }

  [[nodiscard]] bool fp4() const { return spec.b.element() == e2m1; }
  [[nodiscard]] bool integers() const { return tiling.decode == Decode::integer; }
  [[nodiscard]] bool shifts() const { return tiling.decode == Decode::shift; }
  [[nodiscard]] bool tiles() const { return tiling.decode == Decode::tile; }
  [[nodiscard]] bool pairs() const { return tiles() || tiling.decode == Decode::dot; }
  /// Whether decoded weights lack a power of two and their NaNs: see `Decoder`.
  [[nodiscard]] bool fp8_as_floats() const { return !fp4() && !pairs(); }

  /// Whether a vector's lanes run along K in one row of the weights, rather than across rows.
  /// That reads row-major FP8 with no transposing, which one or two rows of activations have too
  /// little arithmetic to hide. A block is then 8 columns, and a strip is one of them.
  [[nodiscard]] bool lanes_along_k() const {
    return placement == Placement::in_place && !fp4() && tiling.block_rows <= kMostRowsAlongK &&
           spec.k % vector_bytes() == 0 && span() >= vector_bytes();
  }

  /// Whether a panel's chunk is decoded into L1 before any tile runs: for AMX, which loads only
  /// from memory, and for FP4 with many rows, to free registers or to fold in its scales. Otherwise
  /// the first tile decodes as it goes.
  [[nodiscard]] bool decodes_first() const {
    if (tiles()) return true;
    if (!fp4() || tiling.block_rows <= (wide() ? kMostFusedWideRows : kMostFusedRows)) return false;
    return !pairs() || spec.b.scale_type() == e4m3;
  }
  [[nodiscard]] bool has_many_tiles() const { return tiling.block_rows > tiling.rows; }
  [[nodiscard]] bool keeps_decoded() const { return decodes_first() || has_many_tiles(); }

  /// Whether decoded weights include their scale. E2M1 times E4M3 is exact even in bf16, where E8M0
  /// could overflow.
  [[nodiscard]] bool folds_scales() const {
    return decodes_first() && !integers() && spec.b.scale_type() == e4m3;
  }
  /// The same for FP4 activations.
  [[nodiscard]] bool folds_row_scales() const { return tiles() && spec.a.scale_type() == e4m3; }

  /// Whether one FMA applies a row's scale and its correction to integer sums. With an E4M3 scale
  /// that is exact.
  [[nodiscard]] bool scales_integer_rows() const {
    return integers() && spec.a.scale_type() == e4m3;
  }

  /// The run of K that one entry of `BlockFrame::scales` serves.
  [[nodiscard]] int scale_run() const { return folds_scales() ? run_of(spec.b) : span(); }
  [[nodiscard]] int span() const {
    return std::min(folds_row_scales() ? kChunk : run_of(spec.a),
                    folds_scales() ? kChunk : run_of(spec.b));
  }
  [[nodiscard]] int spans() const { return kChunk / span(); }
  [[nodiscard]] int chunks() const { return static_cast<int>(ceil_div(spec.k, kChunk)); }

  /// Floats that make up for a decoder's loss get a scale of our own: see `records_float.cpp`.
  [[nodiscard]] bool has_row_scales() const {
    return spec.a.scaled() ? !folds_row_scales() : fp8_as_floats() || shifts();
  }
  [[nodiscard]] int activation_bytes() const {
    if (integers()) return 1;
    return pairs() ? kPairBytes / 2 : kFloatBytes;
  }
  [[nodiscard]] int row_scale_offset() const { return span() * activation_bytes(); }
  /// Integers also have a term that cancels the offset of the weights.
  [[nodiscard]] int correction_offset() const { return row_scale_offset() + kFloatBytes; }
  [[nodiscard]] int span_bytes() const {
    if (integers()) return correction_offset() + kFloatBytes;
    // The scale has room enough to keep loads of whole vectors aligned.
    const bool loads_vectors = tiles() || tiling.block_rows <= kMostRowsAlongK;
    const int scale_bytes = loads_vectors ? vector_bytes() : kYmmBytes;
    return row_scale_offset() + (has_row_scales() ? scale_bytes : 0);
  }
  [[nodiscard]] int record_bytes() const { return spans() * span_bytes(); }

  /// A place along a row of the weights is counted in bytes.
  [[nodiscard]] int code_bytes(std::int64_t k) const {
    return static_cast<int>(bytes_of(spec.b.element(), k));
  }
  [[nodiscard]] PackedLayout packed() const {
    return {.n = spec.n, .row_bytes = row_bytes(), .strip_rows = lanes()};
  }
  [[nodiscard]] int row_bytes() const { return code_bytes(spec.k); }
  [[nodiscard]] int padded_row_bytes() const {
    return static_cast<int>(packed().padded_row_bytes());
  }
  /// Where multiplying stops. FP4 has whole blocks, so it needs none of the padding.
  [[nodiscard]] int last_byte() const { return fp4() ? row_bytes() : padded_row_bytes(); }

  /// The vectors of weights in a register tile.
  [[nodiscard]] int strips() const {
    return lanes_along_k() ? kYmmLanes / tiling.rows : tiling.vectors;
  }
  [[nodiscard]] int sets() const { return lanes_along_k() ? 1 : tiling.sets; }
  /// The registers that hold a tile's sums.
  [[nodiscard]] int sums() const { return tiles() ? 0 : sets() * tiling.rows * strips(); }
  /// Whether a tile's totals stay in registers through a chunk. That pays where spans are short.
  [[nodiscard]] bool holds_totals() const {
    const int decoding = 2 * strips() + 2 + (fp4() ? 1 : kMostTables);
    return wide() && !tiles() && spans() > 1 &&
           sums() + tiling.rows * strips() + decoding <= registers_of(isa);
  }
  [[nodiscard]] int panels() const { return lanes_along_k() ? tiling.rows : tiling.panels; }
  [[nodiscard]] int strip_cols() const { return lanes_along_k() ? 1 : lanes(); }
  [[nodiscard]] int panel_cols() const { return strips() * strip_cols(); }
  [[nodiscard]] int block_cols() const { return panels() * panel_cols(); }

  /// Whether each 8 columns of the output lie in one block of the weights' rows.
  [[nodiscard]] bool vectors_share_a_scale() const {
    return spec.b.block_rows() % kYmmLanes == 0 || spec.b.block_rows() >= spec.n;
  }

  /// The bytes of running totals for one output, and for one row of a block.
  [[nodiscard]] int total_bytes() const { return lanes_along_k() ? vector_bytes() : kFloatBytes; }
  [[nodiscard]] int row_total_bytes() const { return block_cols() * total_bytes(); }
  /// The bytes of one entry of `BlockFrame::scales`.
  [[nodiscard]] int scale_entry_bytes() const { return block_cols() * kFloatBytes; }

  /// A task takes several narrow blocks in turn, so that starting it costs little.
  [[nodiscard]] int task_cols() const {
    return lanes_along_k() ? tiling.vectors * lanes() : block_cols();
  }
  [[nodiscard]] std::int64_t tasks_across() const { return ceil_div(spec.n, task_cols()); }

 private:
  static constexpr int kMostRowsAlongK = 2;
  static constexpr int kMostFusedRows = 5;
  static constexpr int kMostTables = 6;
  static constexpr int kMostFusedWideRows = 6;

  /// The longest part of a chunk in which a format never changes its scale.
  [[nodiscard]] int run_of(const Format& format) const {
    if (format.block_cols() >= spec.k && format.element() != e2m1) return kChunk;
    return static_cast<int>(std::gcd<std::int64_t>(kChunk, format.block_cols()));
  }
};

}  // namespace blockjit::x86
