// The general GEMM's operands, in any format, as f32.
//
// A *panel* is a few rows of one chunk of K. It holds their elements, unscaled and `chunk` apart,
// and then each row's scale for each K block. Elements stay deinterleaved: both operands have the
// same order, and a dot product needs no more than that.
#pragma once

#include "templates/cpu/architecture.hpp"
#include "templates/cpu/gemm_constants.hpp"
#include "templates/cpu/scales.hpp"

namespace blockjit::cpu {

extern "C" const GemmConstants constants;

/// The most scales that a panel of weights has, and the most floats.
constexpr Size kMostPanelScales = kTaskCols * kChunkWithOddBlocks;
constexpr Size kMostPanelFloats = kTaskCols * (kChunk + kChunk / kShortestKBlock);
static_assert(2 * kMostPanelScales <= kMostPanelFloats);

/// For one row of a chunk, and a vector of padding.
using ChunkBuffer = Buffer<char, (kChunkForOneRow + kVectorLength) * sizeof(float)>;

constexpr u32 kNanBits = 0x7FFFFFFF;

/// Blocks of odd widths change their scales at any element, so each product is scaled by itself.
inline bool has_odd_blocks() { return constants.k_block == 1; }
inline Size k_blocks_in_chunk() { return constants.chunk / constants.k_block; }

/// The elements of K in the chunk that starts at `col`.
inline Size chunk_length(Size col) {
  return piece_length(constants.k, col, constants.chunk, constants.k % constants.chunk == 0);
}

/// Where the rows of a panel come from. Past the last row of the matrix, that one repeats.
struct PanelSource {
  RawMatrix matrix;
  Size first_row;
  Size last_row;
  Size col;
  const int* rows = nullptr;  ///< See `GemmBlock::a_rows`.

  [[nodiscard]] Size row(Size index) const {
    const Size in_order = least(first_row + index, last_row);
    return rows == nullptr ? in_order : rows[in_order];
  }
};

/// Leaves codes short of their gain. A NaN anywhere in a row makes all of its outputs NaN, so one
/// that the decoder lost is put back at the start of the row.
inline void decode_row_quickly(const Encoding& type, const char* from, Size count, float* to) {
  SpecialWatch watch;
#pragma unroll 4
  for (Size at = 0; at < count; at += kVectorLength) {
    if (quick_decoding_loses_nan(type)) watch.add(type, from + bytes_of(type, at));
    store<kAligned>(to + at, decode_quickly(type, from + bytes_of(type, at)));
  }
  if (watch.saw_one(type)) store(to, kNanBits);
}

inline void decode_row(const Encoding& type, const char* from, Size count, float* to) {
  for (Size at = 0; at < count; at += kVectorLength) {
    store<kAligned>(to + at, decode(type, from + bytes_of(type, at)));
  }
}

/// Fills the elements of a panel with `count` of K, and zeros after them.
inline void decode_elements(const Encoding& type, const PanelSource& source, Size rows, Size count,
                            bool quickly, float* panel) {
  for (Size index = 0; index < rows; ++index) {
    ChunkBuffer buffer;
    const char* const from =
        readable(type, source.matrix, {source.row(index), source.col, count}, buffer.data);
    float* const to = panel + index * constants.chunk;
    quickly ? decode_row_quickly(type, from, count, to) : decode_row(type, from, count, to);
    const Size decoded = round_up(count, kVectorLength);
    zero_bytes(to + decoded, (constants.chunk - decoded) * sizeof(float));
  }
}

/// Copies one row's scale for each K block of a chunk, undecoded. Past K, the last scale repeats.
inline void gather_scales(const Format& format, const RawMatrix& scales, Size row, Size col,
                          char* to) {
  const Size r = row / format.block_rows;
  const Size count = k_blocks_in_chunk();
  if (format.block_cols == constants.k_block && count >= kSwizzleCols &&
      chunk_length(col) == constants.chunk) {
    move_scales<Move::to_buffer>(format, scales, r, col / constants.k_block, count, to);
    return;
  }
#pragma unroll 4
  for (Size index = 0; index < count; ++index) {
    const Size c =
        least((col + index * constants.k_block) / format.block_cols, format.scale_cols - 1);
    copy_constant(to + bytes_of(format.scale, index), scale_address(format, scales, r, c),
                  item_bytes(format.scale));
  }
}

/// Fills the scales of a panel, if the format has any.
inline void decode_scales(const Format& format, const PanelSource& source, Size rows, float* to) {
  if (format.scale.bits == 0) return;
  Buffer<char, (kMostPanelScales + kVectorLength) * sizeof(float)> raw;
  for (Size index = 0; index < rows; ++index) {
    gather_scales(format, source.matrix, source.row(index), source.col,
                  raw.data + bytes_of(format.scale, index * k_blocks_in_chunk()));
  }
  const Size count = rows * k_blocks_in_chunk();
  pad(format.scale, raw.data, count);
  for (Size at = 0; at < count; at += kVectorLength) {
    const Floats scales = decode(format.scale, raw.data + bytes_of(format.scale, at));
    // With a scale for each element, they must be in the elements' order.
    store<kAligned>(to + at, has_odd_blocks() ? scales : interleave(scales));
  }
}

}  // namespace blockjit::cpu
