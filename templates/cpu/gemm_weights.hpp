// Where the general GEMM finds one chunk of a task's rows of weights, packed or in place.
#pragma once

#include "templates/common/gemm_block.hpp"
#include "templates/cpu/gemm_panels.hpp"

namespace blockjit::cpu {

/// Rows that were unpacked, `unpacked_stride()` bytes apart.
using UnpackedWeights = Buffer<char, kTaskCols * kMostChunkBytes>;
inline Size unpacked_stride() { return bytes_of(constants.b.element, constants.chunk); }

/// Packed weights (codegen/packed_layout.hpp) hold 4 bytes of each row together, as a *quad*. This
/// many rows of one quad fill a register.
constexpr int kRowsUnpacked = 8;
using Quad = Vector<u32, kRowsUnpacked>;

/// Interleaves runs of `kRun` lanes from the low or the high half of each 128 bits of two quads.
template <int kRun, int kHalf>
Quad interleave_runs(Quad first, Quad second) {
  constexpr auto kSource = [](int lane) {
    const int run = lane % 4 / kRun;
    return run % 2 * kRowsUnpacked + lane / 4 * 4 + kHalf * 2 + run / 2 * kRun + lane % kRun;
  };
  return shuffle<kRowsUnpacked, kSource>(first, second);
}

/// Turns four quads into 16 bytes of each row. Rows r and r + 4 move together, as the two halves of
/// a register.
inline void transpose_quads(const char* quads, char* rows) {
  const auto quad = [&](Size index) {
    return load<Quad>(quads + index * constants.strip_rows * sizeof(u32));
  };
  const auto store_rows = [&](Size row, Quad both) {
    store<kAligned>(rows + row * unpacked_stride(), lower_half(both));
    store<kAligned>(rows + (row + 4) * unpacked_stride(), upper_half(both));
  };
  const Quad low_01 = interleave_runs<1, 0>(quad(0), quad(1));
  const Quad low_23 = interleave_runs<1, 0>(quad(2), quad(3));
  const Quad high_01 = interleave_runs<1, 1>(quad(0), quad(1));
  const Quad high_23 = interleave_runs<1, 1>(quad(2), quad(3));
  store_rows(0, interleave_runs<2, 0>(low_01, low_23));
  store_rows(1, interleave_runs<2, 1>(low_01, low_23));
  store_rows(2, interleave_runs<2, 0>(high_01, high_23));
  store_rows(3, interleave_runs<2, 1>(high_01, high_23));
}

/// Unpacks the chunk at `col` of `kRowsUnpacked` rows.
inline void unpack_rows(const char* strips, Size first_row, Size col, char* rows) {
  constexpr Size kPrefetchAhead = 4096;
  const Encoding& type = constants.b.element;
  const Size lane = first_row % constants.strip_rows;
  const char* const quads = strips + first_row / constants.strip_rows * constants.strip_bytes +
                            constants.strip_header_bytes + lane * sizeof(u32);
  for (Size at = 0; at < bytes_of(type, chunk_length(col)); at += 16) {
    const char* const from = quads + (bytes_of(type, col) + at) * constants.strip_rows;
    // Four quads of a 16-row strip are four cache lines, and each half of its rows fetches two.
    const char* const ahead = from + kPrefetchAhead + lane * 12;
    prefetch_to_l2(ahead);
    prefetch_to_l2(ahead + kCacheLine);
    transpose_quads(from, rows + at);
  }
}

/// A task's rows are more streams than the hardware's prefetcher follows well.
inline void prefetch_rows(const RawMatrix& weights, Size first_row, Size col) {
  constexpr Size kElementsAhead = 512;
  const Encoding& type = constants.b.element;
  for (Size index = 0; index < kTaskCols; ++index) {
    const char* const ahead = address(type, weights, first_row + index, col + kElementsAhead);
#pragma unroll 4
    for (Size at = 0; at < bytes_of(type, constants.chunk); at += kCacheLine)
      prefetch_to_l2(ahead + at);
  }
}

inline PanelSource find_weights(const GemmBlock& block, Size first_row, Size col,
                                UnpackedWeights& unpacked) {
  const Size last_row = constants.n - 1;
  if (block.is_packed == 0) {
    prefetch_rows(block.b, first_row, col);
    return {.matrix = block.b, .first_row = first_row, .last_row = last_row, .col = col};
  }
  const Size later_rows =
      least(first_row + kRowsUnpacked, last_row / kRowsUnpacked * kRowsUnpacked);
  unpack_rows(block.b.bytes(), first_row, col, unpacked.data);
  unpack_rows(block.b.bytes(), later_rows, col, unpacked.data + kRowsUnpacked * unpacked_stride());
  return {.matrix = {.data = unpacked.data,
                     .row_stride = static_cast<i64>(unpacked_stride()),
                     .col_stride = static_cast<i64>(item_bytes(constants.b.element))},
          .first_row = 0,
          .last_row = last_row - first_row,
          .col = 0};
}

}  // namespace blockjit::cpu
