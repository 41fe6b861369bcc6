// How quantize and dequantize walk a matrix. A task is a rectangle of *tiles*. A tile is as wide as
// a whole number of blocks: up to `kMostBlocksInTile` that make one segment, or a single block of
// any width.
#pragma once

#include "templates/common/cast_block.hpp"
#include "templates/cpu/architecture.hpp"
#include "templates/cpu/cast_constants.hpp"
#include "templates/cpu/scales.hpp"

namespace blockjit::cpu {

extern "C" const CastConstants constants;

// Each has room for a vector of padding.
template <typename Bits>
using SegmentBuffer = Buffer<char, (kLongestSegment + kVectorLength) * sizeof(Bits)>;
template <typename T>
using PerBlock = Buffer<T, kMostBlocksInTile + kVectorLength>;
/// For scales of any type.
using ScaleBuffer = Buffer<char, sizeof(PerBlock<float>)>;

struct Tile {
  Size row;
  Size rows;
  Size col;
  Size cols;
};

inline bool tile_is_one_block() { return constants.tile_cols <= constants.format.block_cols; }

inline Size blocks_in(const Tile& tile) {
  return tile_is_one_block() ? 1 : ceil_div(tile.cols, constants.format.block_cols);
}

/// Calls `body(tile)` for each tile of a task.
template <typename Body>
void each_tile(const CastBlock& block, Size task, const Body& body) {
  const CastConstants& c = constants;
  const Size m = block.pass.row_begin + block.pass.rows;
  const Size tasks_across = ceil_div(c.k, c.task_cols);
  const Size first_row = block.pass.row_begin + task / tasks_across * c.task_rows;
  const Size first_col = task % tasks_across * c.task_cols;
  const Size row_end = least(first_row + c.task_rows, m);
  const Size col_end = least(first_col + c.task_cols, c.k);
  for (Size row = first_row; row < row_end; row += c.tile_rows) {
    for (Size col = first_col; col < col_end; col += c.tile_cols) {
      body(Tile{.row = row,
                .rows = piece_length(m, row, c.tile_rows, c.tile_rows == 1),
                .col = col,
                .cols = piece_length(c.k, col, c.tile_cols, c.k % c.tile_cols == 0)});
    }
  }
}

/// Calls `body(segment)` for each segment of a tile. Most tiles are one segment, and the tests of
/// constants remove the loops for those.
template <typename Body>
void each_segment(const Tile& tile, const Body& body) {
  Size down = 0;
  do {
    Size across = 0;
    do {
      body(Segment{.row = tile.row + down,
                   .col = tile.col + across,
                   .count = piece_length(tile.cols, across, kLongestSegment)});
      across += kLongestSegment;
    } while (constants.tile_cols > kLongestSegment && across < tile.cols);
  } while (constants.tile_rows > 1 && ++down < tile.rows);
}

template <Move kMove>
void move_tile_scales(const CastBlock& block, const Tile& tile, ScaleBuffer& buffer) {
  const Format& format = constants.format;
  move_scales<kMove>(format, block.scales, tile.row / format.block_rows,
                     tile.col / format.block_cols, blocks_in(tile), buffer.data);
}

/// Whether a segment of the output, which is at `to`, is written around the cache. That saves
/// reading it first. A task that may do so ends with `finish_streaming`.
inline bool is_streamed(const CastBlock& block, const Encoding& type, const RawMatrix& out,
                        Size count, const char* to) {
  return constants.stream_from_rows != 0 &&
         static_cast<Size>(block.pass.rows) >= constants.stream_from_rows &&
         is_whole_vectors(type, out, count) && reinterpret_cast<Size>(to) % kAligned == 0;
}

template <typename Bits>
void store_output(char* to, Vector<Bits, kVectorLength> bits, bool streams) {
  using Streamed [[gnu::aligned(kAligned)]] = Vector<Bits, kVectorLength>;
  if (streams) {
    __builtin_nontemporal_store(bits, reinterpret_cast<Streamed*>(to));
  } else {
    store(to, bits);
    keep_as_branch();  // Otherwise the two stores would merge into an ordinary one.
  }
}

/// Whether each aligned run of `width` elements in a segment lies in one block.
inline bool blocks_hold_runs_of(Size width) {
  return tile_is_one_block() || constants.format.block_cols % width == 0;
}

/// Given one factor for each block of a segment, the factor of each element in the vector at `at`.
inline Floats factors_of_vector(const float* factors, Size at) {
  const auto factor_at = [&](Size element) {
    return factors[tile_is_one_block() ? 0 : element / constants.format.block_cols];
  };
  if (blocks_hold_runs_of(kVectorLength)) return factor_at(at);
  if (blocks_hold_runs_of(kVectorLength / 2)) {
    return shuffle<kVectorLength, [](int lane) { return lane; }>(
        HalfVector<float>(factor_at(at)), HalfVector<float>(factor_at(at + kVectorLength / 2)));
  }
  Buffer<float, kVectorLength> each;
#pragma unroll 4
  for (Size i = 0; i < kVectorLength; ++i) each.data[i] = factor_at(at + i);
  return load_floats(each.data);
}

}  // namespace blockjit::cpu
