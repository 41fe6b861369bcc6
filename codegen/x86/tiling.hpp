#pragma once

namespace blockjit::x86 {

/// The elements of K in a chunk. One panel's decoded weights for a chunk must stay in a 32 KiB L1
/// cache, beside the activations.
inline constexpr int kChunk = 128;

/// What weights are decoded to, and so which instruction multiplies them.
enum class Decode {
  shift,    ///< To f32 by shifting bits: FP8, or FP4 for one row. Subnormal codes become denormals.
  half,     ///< FP8 to f32, through f16.
  table,    ///< FP4 to f32, through a table.
  integer,  ///< FP4 to bytes, where the activations are FP4 or int8.
  dot,      ///< To bf16, for `vdpbf16ps`.
  tile,     ///< The same, for AMX.
  vnni,     ///< As `integer`, for a chip that has VNNI though its target does not.
  plain,    ///< bf16 or f16 to f32.
};

/// What a variant chooses. docs/glossary.md has a picture of these sizes.
struct Tiling {
  Decode decode = Decode::shift;
  int rows = 1;        ///< Rows of activations in a register tile.
  int vectors = 1;     ///< Vectors of weights in a register tile. Their columns are a *panel*.
  int block_rows = 1;  ///< Rows that share one decoding of the weights. A multiple of `rows`.
  int panels = 1;      ///< Panels that share one pass over the activations.
  /// If not 0, a task takes packed weights this many vectors at a time, each time along all of K.
  /// Memory then has fewer streams to serve.
  int streams = 0;
  /// Partial sums for each output. A small tile takes several, or each add would wait for the last.
  int sets = 1;
  /// Whether E8M0 scales go into the decoded weights, which must be f32: bf16 would flush some.
  bool folds_e8m0 = false;
  /// The chunks in a *segment* of K. Each segment is summed from zero, and the segments are then
  /// added in order. So the bits are the same whether one task has them all, or each has its own.
  int segment_chunks = 0;
  bool splits_k = false;  ///< Whether a task has just one segment.
};

}  // namespace blockjit::x86
