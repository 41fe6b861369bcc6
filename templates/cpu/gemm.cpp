// The general GEMM, for any pair of formats. docs/glossary.md has a picture of its tiling.
//
// The `prepare` stage decodes the activations into panels in scratch. A task of `multiply` owns
// `task_rows` by `kTaskCols` outputs. It goes along K a chunk at a time, and decodes that chunk of
// its weights onto its stack.

#include "templates/cpu/gemm_epilogue.hpp"
#include "templates/cpu/gemm_main_loop.hpp"
#include "templates/cpu/gemm_weights.hpp"

namespace blockjit::cpu {
namespace {

/// The panel that starts at `row` of this pass, for the chunk at `col`. Panels lie in the order in
/// which a task reads them: by task, then by chunk, then by row.
float* activation_panel(const GemmBlock& block, Size row, Size col) {
  const GemmConstants& c = constants;
  const Size earlier_chunks = row / c.task_rows * ceil_div(c.k, c.chunk) + col / c.chunk;
  const Size index = earlier_chunks * (c.task_rows / c.tile_rows) + row % c.task_rows / c.tile_rows;
  return static_cast<float*>(block.pass.scratch) + index * c.panel_floats;
}

template <typename Lanes>
void add_chunk(const GemmBlock& block, const OutputTile& tile, Size col, Lanes* accumulators) {
  Buffer<float, kMostPanelFloats> panel;
  float* const scales = panel.data + (constants.is_one_row ? 0 : kTaskCols * constants.chunk);
  decode_scales(constants.b, {block.b_scales, tile.col, constants.n - 1, col}, kTaskCols, scales);

  UnpackedWeights unpacked;
  const PanelSource weights = find_weights(block, tile.col, col, unpacked);
  const float* const activations = activation_panel(block, tile.row, col);
  const Size count = chunk_length(col);
  if (constants.is_one_row) {
    multiply_one_row(activations, weights, scales, count, accumulators);
  } else {
    decode_elements(constants.b.element, weights, kTaskCols, count, constants.decodes_quickly,
                    panel.data);
    multiply_panels(activations, tile.rows, panel.data, count, accumulators);
  }
}

template <typename Lanes>
void compute_tile(const GemmBlock& block, const OutputTile& tile) {
  Buffer<Lanes, kMostTaskRows * kTaskCols> accumulators;
  zero_bytes(accumulators.data,
             round_up(tile.rows, constants.tile_rows) * kTaskCols * sizeof(Lanes));
  for (Size col = 0; col < constants.k; col += constants.chunk)
    add_chunk(block, tile, col, accumulators.data);
  write_outputs(block, tile, accumulators.data);
}

}  // namespace

extern "C" {

/// A task decodes the rows of one register tile, over all of K.
[[gnu::noinline]] void prepare_task(const GemmBlock& __restrict block, Size task) {
  const Size rows = constants.tile_rows;
  const Size first_row = block.pass.row_begin + task * rows;
  const Size last_row = block.pass.row_begin + block.pass.rows - 1;
  for (Size col = 0; col < constants.k; col += constants.chunk) {
    float* const panel = activation_panel(block, task * rows, col);
    decode_elements(constants.a.element, {block.a, first_row, last_row, col, block.a_rows}, rows,
                    chunk_length(col), false, panel);
    decode_scales(constants.a, {block.a_scales, first_row, last_row, col, block.a_rows}, rows,
                  panel + rows * constants.chunk);
  }
}

[[gnu::noinline]] void multiply_task(const GemmBlock& __restrict block, Size task) {
  const OutputTile tile = tile_of(constants, kTaskCols, block, task);
  constants.lanes == 8 ? compute_tile<Vector<float, 8>>(block, tile)
                       : compute_tile<Vector<float, 4>>(block, tile);
}

void prepare(const GemmBlock& block, Size task) { in_ieee_mode<prepare_task>(block, task); }

void multiply(const GemmBlock& block, Size task) { in_ieee_mode<multiply_task>(block, task); }

}  // extern "C"

}  // namespace blockjit::cpu
