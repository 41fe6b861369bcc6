// The prepare stage: activations become the multiplier's operands, in scratch.
//
// One chunk of one register tile is `prepared_bytes` long. Its rows take turns, each with as many
// bytes as one multiply reads of it. Then come the scales: for each K block, one for each row.
#pragma once

#include "templates/arm/gemm_decoder.hpp"
#include "templates/common/gemm_block.hpp"
#include "templates/cpu/scales.hpp"

namespace blockjit::arm {

/// The bytes of a row's turn. A multiplier of pairs loads two rows into one register.
inline Size turn_bytes() { return multiplies_pairs() ? kRegisterBytes / 2 : kRegisterBytes; }
/// Such a multiplier has each row in two lanes of its sums, and so needs its scale twice.
inline Size scale_copies() { return multiplies_pairs() ? 2 : 1; }

/// Where the operands of element `at` of the chunk start.
inline Size prepared_offset(Size at) { return bytes_as_operands(at) * constants.tile_rows; }
/// Where the scales of the K block at `at` start.
inline Size prepared_scales_offset(Size at) {
  return prepared_offset(constants.chunk) +
         at / constants.k_block * constants.tile_rows * scale_copies() * sizeof(float);
}

/// The tile that starts at `row` of this pass, for the chunk at `col`. A chunk's tiles follow one
/// another, which is the order in which a task reads them.
inline char* prepared_tile(const GemmBlock& block, Size row, Size col) {
  const Size tiles = ceil_div<Size>(block.pass.rows, constants.tile_rows);
  const Size index = col / constants.chunk * tiles + row / constants.tile_rows;
  return static_cast<char*>(block.pass.scratch) + index * constants.prepared_bytes;
}

/// What makes the activations integers, for a multiplier of those.
inline float integer_gain() { return constants.a.element.is_integer() ? 1 : kE2m1IntegerGain; }

/// The planner chooses a multiplier that holds every activation exactly, so nothing rounds here.
inline void store_as_operands(Floats values, char* to) {
  if (multiplies_f32()) {
    store(to, values);
  } else if (multiplies_integers()) {
    store(to, convert<u8>(convert<int>(values * integer_gain())));
  } else {
    store(to, convert<u16>(as_bits(values) >> 16));
  }
}

/// Writes zeros after the row's end, up to a whole vector.
inline void prepare_elements(const RawMatrix& a, const Segment& segment, char* to) {
  const Encoding& type = constants.a.element;
  Buffer<char, (kChunkWithoutPanels + kVectorLength) * sizeof(float)> buffer;
  const char* const from = readable(type, a, segment, buffer.data);
  for (Size at = 0; at < segment.count; at += kVectorLength) {
    Buffer<char, sizeof(Floats)> operands;
    store_as_operands(in_decoded_order(interleave(decode(type, from + bytes_of(type, at)))),
                      operands.data);
    BLOCKJIT_UNROLL
    for (Size byte = 0; byte < bytes_as_operands(kVectorLength); byte += turn_bytes()) {
      copy_constant(to + prepared_offset(at) + byte * constants.tile_rows, operands.data + byte,
                    turn_bytes());
    }
  }
}

/// For a multiplier of integers, these scales also undo the gains of both operands.
inline void prepare_scales(const RawMatrix& scales, Size row, Size col, char* to) {
  const Format& format = constants.a;
  const Size count = constants.chunk / constants.k_block;
  Buffer<char, sizeof(Floats)> raw;
  pad(format.scale, raw.data, 0);
  for (Size i = 0; i < count; ++i) {
    const Size c = least((col + i * constants.k_block) / format.block_cols, format.scale_cols - 1);
    copy_constant(raw.data + bytes_of(format.scale, i),
                  scale_address(format, scales, row / format.block_rows, c),
                  item_bytes(format.scale));
  }
  const float gain = multiplies_integers() ? integer_gain() * kE2m1IntegerGain : 1;
  const Floats values = interleave(decode(format.scale, raw.data)) * (1 / gain);
  BLOCKJIT_UNROLL
  for (Size i = 0; i < count; ++i) {
    char* const own = to + prepared_scales_offset(i * constants.k_block);
    store(own, values[i]);
    if (scale_copies() == 2) store(own + sizeof(float), values[i]);
  }
}

/// Prepares row `row` of this pass, over all of K. Past the pass's last row, that one repeats.
inline void prepare_row(const GemmBlock& block, Size row) {
  const Size in_order = block.pass.row_begin + least<Size>(row, block.pass.rows - 1);
  const Size source = block.a_rows == nullptr ? in_order : block.a_rows[in_order];
  const Size in_tile = row % constants.tile_rows;
  for (Size col = 0; col < constants.k; col += constants.chunk) {
    char* const tile = prepared_tile(block, row, col);
    prepare_elements(block.a, {source, col, chunk_length(col)}, tile + in_tile * turn_bytes());
    if (constants.a.scale.bits != 0)
      prepare_scales(block.a_scales, source, col, tile + in_tile * scale_copies() * sizeof(float));
  }
}

}  // namespace blockjit::arm
