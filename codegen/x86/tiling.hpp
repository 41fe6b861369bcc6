#pragma once

namespace blockjit::x86 {

/// The elements of K in a chunk. One panel's decoded weights for a chunk must stay in a 32 KiB L1
/// cache, beside the activations.
inline constexpr int kChunk = 128;

/// What weights are decoded to, and so which instruction multiplies them.
enum class Decode {
  shift,  ///< To f32 by shifting bits: FP8, or MXFP4 for one row. Subnormal codes become denormals.
  half,   ///< FP8 to f32, through f16.
  table,  ///< FP4 to f32, through a table.
  integer,  ///< FP4 to bytes, where the activations are FP4 too.
  dot,      ///< FP8 or FP4 to bf16, for `vdpbf16ps`.
  tile,     ///< The same, for AMX.
};

/// What a variant chooses. docs/glossary.md has a picture of these sizes.
struct Tiling {
  Decode decode = Decode::shift;
  int rows = 1;        ///< Rows of activations in a register tile.
  int vectors = 1;     ///< Vectors of weights in a register tile. Their columns are a *panel*.
  int block_rows = 1;  ///< Rows that share one decoding of the weights. A multiple of `rows`.
  int panels = 1;      ///< Panels that share one pass over the activations.
  /// Partial sums for each output. A small tile takes 2, or each add would wait for the one before.
  int sets = 1;
};

}  // namespace blockjit::x86
