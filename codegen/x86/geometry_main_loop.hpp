#pragma once

#include <blockjit/spec.hpp>

#include "codegen/plan.hpp"
#include "codegen/x86/isa.hpp"
#include "codegen/x86/tiling.hpp"

namespace blockjit::x86 {

/// How the main loop turns codes into sums.
struct MainLoopShape {
  MainLoopShape(const GemmSpec& spec, const Tiling& tiling, RouteName placement, const Isa& isa);

  // What is multiplied.
  bool has_fp4_weights;
  bool has_plain_weights;  ///< bf16 or f16, with no scales.
  bool uses_shifts;
  bool uses_int8;
  bool uses_vnni;
  bool uses_amx;
  bool uses_bf16;  ///< With AMX or with `vdpbf16ps`.
  /// Then decoded weights lack a power of two, and their NaNs: see `Decoder`.
  bool has_fp8_as_f32;

  // When weights are decoded.
  /// Whether a panel's whole chunk is decoded into L1 before any register tile runs. Otherwise the
  /// first tile decodes as it goes.
  bool decodes_first;
  bool has_many_tiles;  ///< Whether a block has more rows than one register tile.
  bool keeps_decoded;   ///< Whether decoded weights are stored, for a tile to read back.

  // Where scales are applied. Any that is not named here multiplies a K block's partial sums.
  /// The weights' scales go into the decoded weights. E2M1 times an E4M3 scale is exact even in
  /// bf16. With an E8M0 scale it is exact in f32, if it is made `kFoldedE8m0Loss` smaller.
  bool scales_weights;
  bool has_column_scales;  ///< Whether the weights have scales that are left for the sums.
  /// FP4 activations' scales go into their values, in the prepare stage.
  bool scales_activations;
  /// One FMA applies a row's scale and its correction to integer sums. With an E4M3 scale that is
  /// exact.
  bool scales_integer_sums;

  /// The run of K whose partial sums are scaled together. It divides the chunk.
  int k_block;
  int k_blocks_in_chunk;
  /// The run of K that one entry of `BlockFrame::scales` serves.
  int weight_scale_run;

  // The register tile.
  /// Whether a vector's lanes run along K in one row of the weights, rather than across rows. That
  /// reads weights in place with no transposing, whose cost a few rows of activations cannot hide.
  /// A strip is then a single column of the output, and a block is 8.
  bool lanes_along_k;
  /// Whether the activations must then be reordered, to match an FP8 decoder.
  bool reorders_along_k;
  int strips;  ///< Its vectors of weights.
  int sets;
  int sum_registers;
  /// Whether its accumulators stay in registers through a chunk. With a scale every 16 or 32 values
  /// they are updated often, so that pays.
  bool holds_accumulators;
};

/// 6 times the largest E8M0 scale fits an f32 once it is divided by 2 to this power. The smallest
/// product is then a subnormal, and still exact.
inline constexpr int kFoldedE8m0Loss = 2;

/// The most rows of activations for which lanes may run along K with FP8 weights.
inline constexpr int kMostRowsAlongK = 2;

}  // namespace blockjit::x86
