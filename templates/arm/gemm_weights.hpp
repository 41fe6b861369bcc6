// Finds one chunk of a strip of weights, as quads. Weights in place are transposed into that form,
// so one micro-kernel serves every placement, and all give the same bits.
#pragma once

#include "templates/arm/gemm_geometry.hpp"
#include "templates/common/gemm_block.hpp"
#include "templates/cpu/architecture.hpp"

namespace blockjit::arm {

/// Of one row's chunk.
constexpr Size kMostChunkBytes = kChunkWithoutPanels * sizeof(u16);
using StripBuffer = Buffer<char, kStripRows * kMostChunkBytes>;

/// Where element `at` of the chunk lies in its strip.
inline Size quad_offset(Size at) { return bytes_of(constants.b.element, at) * kStripRows; }

/// Turns 16 bytes of each of four rows into their lanes of four quads.
inline void transpose_rows(const Buffer<const char*, kLanes>& rows, Size byte, char* quads) {
  const auto row = [&](Size index) { return load<U32x4>(rows.data[index] + byte); };
  const U32x4 even_01 = trn<0>(row(0), row(1));
  const U32x4 odd_01 = trn<1>(row(0), row(1));
  const U32x4 even_23 = trn<0>(row(2), row(3));
  const U32x4 odd_23 = trn<1>(row(2), row(3));
  store<kAligned>(quads, join_halves<0>(even_01, even_23));
  store<kAligned>(quads + kQuadBytes, join_halves<0>(odd_01, odd_23));
  store<kAligned>(quads + 2 * kQuadBytes, join_halves<1>(even_01, even_23));
  store<kAligned>(quads + 3 * kQuadBytes, join_halves<1>(odd_01, odd_23));
}

/// Past the last row of the weights, that one repeats. Past K there are zeros, up to a whole step.
inline void transpose_strip(const RawMatrix& weights, Size first_row, Size col, char* quads) {
  const Encoding& type = constants.b.element;
  const Size count = chunk_length(col);
  const auto row_at = [&](Size index) { return least(first_row + index, constants.n - 1); };
  for (Size first = 0; first < kStripRows; first += kLanes) {
    Buffer<Buffer<char, kMostChunkBytes + sizeof(Halves)>, kLanes> copies;
    const bool is_readable = is_whole_vectors(type, weights, count);
    for (Size i = 0; i < kLanes && !is_readable; ++i)
      copy_to_buffer(type, weights, {row_at(first + i), col, count}, copies.data[i].data);

    Buffer<const char*, kLanes> rows;
    BLOCKJIT_UNROLL
    for (Size i = 0; i < kLanes; ++i) {
      // A task's rows are more streams than the hardware's prefetcher follows well.
      const char* const next = address(type, weights, row_at(first + i), col + constants.chunk);
      BLOCKJIT_UNROLL
      for (Size byte = 0; byte < bytes_of(type, constants.chunk); byte += kCacheLine)
        prefetch_to_l2(next + byte);
      rows.data[i] =
          is_readable ? address(type, weights, row_at(first + i), col) : copies.data[i].data;
    }
    const Size bytes = bytes_of(type, round_up(count, constants.step));
    for (Size byte = 0; byte < bytes; byte += kRegisterBytes)
      transpose_rows(rows, byte, quads + byte * kStripRows + first * sizeof(u32));
  }
}

/// The quads of the chunk at `col`, in the strip that starts at `first_row`. Past the last strip,
/// that one repeats.
inline const char* find_quads(const GemmBlock& block, Size first_row, Size col,
                              StripBuffer& buffer) {
  if (block.is_packed == 0) {
    transpose_strip(block.b, first_row, col, buffer.data);
    return buffer.data;
  }
  const Size strip = least(first_row, constants.n - 1) / kStripRows;
  return block.b.bytes() + strip * constants.strip_bytes + constants.strip_header_bytes +
         quad_offset(col);
}

}  // namespace blockjit::arm
