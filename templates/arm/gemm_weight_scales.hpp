// Decodes the scales of one chunk of a task's weights, from any layout. Past the last row or column
// of the grid, that one repeats.
#pragma once

#include "templates/arm/gemm_geometry.hpp"
#include "templates/arm/tables.hpp"
#include "templates/cpu/scales.hpp"

namespace blockjit::arm {

constexpr Size kMostWeightBlocks = kChunkWithoutPanels / kShortestKBlock;

/// For each `weight_block` of the chunk, the scale of each of the task's columns.
using WeightScales = Buffer<F32x4, kMostWeightBlocks * kTaskVectors>;

inline Size weight_blocks() { return constants.chunk / constants.weight_block; }

/// Where the scales for element `at` of the chunk start.
inline Size weight_scales_index(Size at) { return at / constants.weight_block * kTaskVectors; }

/// The corner of the weights whose scales are wanted.
struct ScaleSource {
  const RawMatrix& scales;
  Size first_row;
  Size col;

  [[nodiscard]] const char* address(Size row, Size block) const {
    const Format& format = constants.b;
    const Size r = least(first_row + row, constants.n - 1) / format.block_rows;
    const Size c = (col + block * constants.weight_block) / format.block_cols;
    return scale_address(format, scales, r, least(c, format.scale_cols - 1));
  }
};

/// Gathers scales of one byte as quads: four blocks of a row make one lane.
inline void gather_scale_quads(const ScaleSource& source, char* quads) {
  const Format& format = constants.b;
  const auto lane = [&](Size row, Size block) { return quads + block * kTaskCols + row * kLanes; };
  const bool has_runs_of_four = format.block_cols == constants.weight_block &&
                                chunk_length(source.col) == constants.chunk &&
                                (format.swizzle_rows != 0 || source.scales.col_stride == 1);
  if (has_runs_of_four) {
    const Size block_stride = greatest<Size>(format.swizzle_rows, 1);
    for (Size row = 0; row < kTaskCols; ++row) {
      const char* const first = source.address(row, 0);
      BLOCKJIT_UNROLL
      for (Size block = 0; block < weight_blocks(); block += kSwizzleCols)
        copy_constant(lane(row, block), first + block * block_stride, kSwizzleCols);
    }
    return;
  }
  for (Size row = 0; row < kTaskCols; ++row) {
    for (Size block = 0; block < weight_blocks(); ++block)
      lane(row, block / kLanes * kLanes)[block % kLanes] = *source.address(row, block);
  }
}

/// For NVFP4 and the MX formats, whose scales are many.
inline void decode_byte_scales(const ScaleSource& source, WeightScales& to) {
  Buffer<char, kMostWeightBlocks * kTaskCols> quads;
  gather_scale_quads(source, quads.data);
  for (Size block = 0; block < weight_blocks(); block += kLanes) {
#pragma unroll 2
    for (Size vector = 0; vector < kTaskVectors; ++vector) {
      const auto codes =
          load<U8x16, kAligned>(quads.data + block * kTaskCols + vector * kRegisterBytes);
      const SplitBf16 values =
          is_e8m0(constants.b.scale) ? e8m0_to_bf16(codes) : e4m3_to_bf16(codes);
      F32x4* const first = to.data + block * kTaskVectors + vector;
      first[0] = first_bf16(values.in_lanes<0>());
      first[kTaskVectors] = first_bf16(values.in_lanes<1>());
      first[2 * kTaskVectors] = second_bf16(values.in_lanes<0>());
      first[3 * kTaskVectors] = second_bf16(values.in_lanes<1>());
    }
  }
}

inline void decode_weight_scales(const ScaleSource& source, WeightScales& to) {
  const Format& format = constants.b;
  if (format.scale.bits == 0) return;
  if (format.scale.bits == 8 && weight_blocks() % kLanes == 0) {
    decode_byte_scales(source, to);
    return;
  }
  // In tall blocks, such as 128x128, all the task's columns have one scale.
  const bool is_shared = format.block_rows % kTaskCols == 0 || format.block_rows >= constants.n;
  const Size size = item_bytes(format.scale);
  for (Size block = 0; block < weight_blocks(); ++block) {
    Buffer<char, sizeof(Floats)> raw;
    if (is_shared) pad(format.scale, raw.data, 0);
    for (Size row = 0; row < (is_shared ? 1 : kTaskCols); ++row)
      copy_constant(raw.data + row * size, source.address(row, block), size);
    const Floats scales = interleave(decode(format.scale, raw.data));
    store<kAligned>(to.data + block * kTaskVectors, is_shared ? Floats(scales[0]) : scales);
  }
}

}  // namespace blockjit::arm
