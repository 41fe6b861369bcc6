#pragma once

#include <cstdint>
#include <numeric>

#include <blockjit/spec.hpp>

#include "codegen/packed_layout.hpp"
#include "codegen/plan.hpp"
#include "codegen/sizes.hpp"

namespace blockjit::x86 {

inline constexpr int kLanes = 8;
inline constexpr int kVectorBytes = 32;
inline constexpr int kFloatBytes = 4;
inline constexpr int kPointerBytes = 8;
inline constexpr int kLineBytes = 64;

enum class Decode { shift, half };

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
/// K is cut into *chunks* over which neither operand changes its scale. The prepare stage writes
/// one *record* for each row and chunk: the chunk's activations in f32, then their scale. Records
/// lie in the order in which the multiply stage reads them: by block of rows, by chunk, by row.
struct Geometry {
  GemmSpec spec;
  Tiling tiling;
  Placement placement = Placement::packed;

  /// Whether a vector's lanes run along K in one row of the weights, rather than across 8 rows.
  /// That reads row-major weights with no transposing, which one or two rows of activations have
  /// too little arithmetic to hide. A block is then 8 columns, and a strip is one of them.
  [[nodiscard]] bool lanes_along_k() const {
    return placement == Placement::in_place && tiling.block_rows <= kMostRowsAlongK &&
           spec.k % PackedLayout::kKMultiple == 0;
  }

  [[nodiscard]] int chunk() const {
    std::int64_t length = kLongestChunk;
    for (const std::int64_t width : {spec.a.block_cols(), spec.b.block_cols()}) {
      if (width < spec.k) length = std::gcd(length, width);
    }
    return static_cast<int>(length);
  }

  [[nodiscard]] PackedLayout packed() const { return {.n = spec.n, .k = spec.k}; }
  [[nodiscard]] int padded_k() const { return static_cast<int>(packed().padded_k()); }
  [[nodiscard]] int chunks() const { return static_cast<int>(ceil_div(spec.k, chunk())); }
  [[nodiscard]] int record_scale_offset() const { return chunk() * kFloatBytes; }
  [[nodiscard]] int record_bytes() const { return record_scale_offset() + kVectorBytes; }

  /// The vectors of weights in a register tile.
  [[nodiscard]] int strips() const {
    return lanes_along_k() ? kLanes / tiling.rows : tiling.vectors;
  }
  [[nodiscard]] int panels() const { return lanes_along_k() ? tiling.rows : tiling.panels; }
  [[nodiscard]] int panel_cols() const { return strips() * (lanes_along_k() ? 1 : kLanes); }
  [[nodiscard]] int block_cols() const { return panels() * panel_cols(); }
  [[nodiscard]] bool reuses_decoded() const { return tiling.block_rows > tiling.rows; }

  /// Whether each 8 columns of the output lie in one block of the weights' rows.
  [[nodiscard]] bool vectors_share_a_scale() const {
    return spec.b.block_rows() % kLanes == 0 || spec.b.block_rows() >= spec.n;
  }

  /// The bytes of running totals for one output, and for one row of a block.
  [[nodiscard]] int total_bytes() const { return lanes_along_k() ? kVectorBytes : kFloatBytes; }
  [[nodiscard]] int row_total_bytes() const { return block_cols() * total_bytes(); }

  /// A task takes several narrow blocks in turn, so that starting it costs little.
  [[nodiscard]] int task_cols() const {
    return lanes_along_k() ? tiling.vectors * kLanes : block_cols();
  }
  [[nodiscard]] std::int64_t tasks_across() const { return ceil_div(spec.n, task_cols()); }

 private:
  static constexpr int kMostRowsAlongK = 2;
  /// The decoded weights of one panel and chunk must stay in a 32 KiB L1 beside the activations.
  static constexpr int kLongestChunk = 128;
};

}  // namespace blockjit::x86
