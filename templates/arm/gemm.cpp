// The Arm GEMM. docs/arm_kernels.md explains it, and docs/glossary.md has a picture of its tiling.
//
// The `prepare` stage converts the activations in scratch. A task of `multiply` owns `task_rows` by
// `kTaskCols` outputs, and goes along K a chunk at a time.

#include "templates/arm/gemm_micro_kernel.hpp"
#include "templates/cpu/gemm_output.hpp"

namespace blockjit::arm {
namespace {

/// One chunk of one task.
struct Chunk {
  const GemmBlock& block;
  const OutputTile& tile;
  Size col;
  const WeightScales& scales;
};

/// For a task of one register tile's rows, where no decoded weight is used twice.
void multiply_codes(const Chunk& chunk, F32x4* accumulators) {
  for (Size first = 0; first < chunk.tile.cols; first += constants.tile_cols) {
    Buffer<StripBuffer, kMostTileCols / kStripRows> buffers;
    Buffer<const char*, kMostTileCols / kStripRows> strips;
    for (Size i = 0; i < constants.tile_cols / kStripRows; ++i) {
      strips.data[i] = find_quads(chunk.block, chunk.tile.col + first + i * kStripRows, chunk.col,
                                  buffers.data[i]);
    }
    multiply_tile({.activations = prepared_tile(chunk.block, chunk.tile.row, chunk.col),
                   .strips = strips,
                   .weight_scales = chunk.scales.values.data + first / kLanes,
                   .scale_codes = chunk.scales.codes.data + scale_code_offset(first, 0),
                   .accumulators = accumulators + first / kLanes},
                  chunk_length(chunk.col));
  }
}

/// Decodes the strip that starts at column `first` of the task.
void decode_panel(const Chunk& chunk, Size first, char* panel) {
  StripBuffer buffer;
  const char* const quads = find_quads(chunk.block, chunk.tile.col + first, chunk.col, buffer);
  for (Size at = 0; at < round_up(chunk_length(chunk.col), constants.step); at += slice_length()) {
    BLOCKJIT_UNROLL
    for (Size vector = 0; vector < kStripVectors; ++vector) {
      Operands slice;
      decode_slice(quads + quad_offset(at) + vector * kRegisterBytes, slice);
      if (constants.scales_panels)
        scale_slice(chunk.scales.values.data[weight_scales_index(at) + first / kLanes + vector],
                    slice);
      BLOCKJIT_UNROLL
      for (Size i = 0; i < slice_operands(); ++i)
        store<kAligned>(panel + panel_offset(at, vector) + i * kRegisterBytes, slice.data[i]);
    }
  }
}

/// Decodes all the task's columns first. Each tile of activations then meets them in the L1 cache.
void multiply_panels(const Chunk& chunk, F32x4* accumulators) {
  Buffer<char, kTaskCols * kChunkWithPanels * sizeof(float)> panels;
  const auto panel = [&](Size first) {
    return panels.data + first * bytes_as_operands(constants.chunk);
  };
  for (Size first = 0; first < chunk.tile.cols; first += kStripRows)
    decode_panel(chunk, first, panel(first));

  const char* activations = prepared_tile(chunk.block, chunk.tile.row, chunk.col);
  for (Size row = 0; row < chunk.tile.rows; row += constants.tile_rows) {
    for (Size first = 0; first < chunk.tile.cols; first += kStripRows) {
      multiply_tile({.activations = activations,
                     .strips = {{panel(first)}},
                     .weight_scales = chunk.scales.values.data + first / kLanes,
                     .accumulators = accumulators + row * kTaskVectors + first / kLanes},
                    chunk_length(chunk.col));
    }
    activations += constants.prepared_bytes;
  }
}

template <Size kMostRows>
void compute_tile(const GemmBlock& block, const OutputTile& tile) {
  Buffer<F32x4, kMostRows * kTaskVectors> accumulators;
  zero_bytes(accumulators.data, round_up(tile.rows, constants.tile_rows) * sizeof(Floats));
  for (Size col = 0; col < constants.k; col += constants.chunk) {
    WeightScales scales;
    decode_weight_scales({block.b_scales, tile.col, col}, scales);
    const Chunk chunk{block, tile, col, scales};
    constants.keeps_panels ? multiply_panels(chunk, accumulators.data)
                           : multiply_codes(chunk, accumulators.data);
  }
  write_rows(constants, block, tile,
             [&](Size row) { return deinterleave(row_of(accumulators.data, row)); });
}

}  // namespace

extern "C" {

/// A task prepares the rows of one register tile.
[[gnu::noinline]] void prepare_task(const GemmBlock& __restrict block, Size task) {
  for (Size row = 0; row < constants.tile_rows; ++row)
    prepare_row(block, task * constants.tile_rows + row);
}

[[gnu::noinline]] void multiply_task(const GemmBlock& __restrict block, Size task) {
  const OutputTile tile = tile_of(constants, kTaskCols, block, task);
  constants.keeps_panels ? compute_tile<kMostTaskRows>(block, tile)
                         : compute_tile<kMostTileRows>(block, tile);
}

void prepare(const GemmBlock& block, Size task) { in_ieee_mode<prepare_task>(block, task); }

void multiply(const GemmBlock& block, Size task) { in_ieee_mode<multiply_task>(block, task); }

}  // extern "C"

}  // namespace blockjit::arm
