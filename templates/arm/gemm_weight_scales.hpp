// Decodes the scales of one chunk of a task's weights, from any layout. Past the last row or column
// of the grid, that one repeats.
#pragma once

#include "templates/arm/gemm_geometry.hpp"
#include "templates/arm/tables.hpp"
#include "templates/cpu/scales.hpp"

namespace blockjit::arm {

constexpr Size kMostWeightBlocks = kChunkWithoutPanels / kShortestKBlock;

/// For each `weight_block` of the chunk, the scale of each of the task's columns.
struct WeightScales {
  Buffer<F32x4, kMostWeightBlocks * kTaskVectors> values;
  /// Scales of one byte are first gathered here. See `scale_code_offset`.
  Buffer<char, kMostWeightBlocks * kTaskCols> codes;
};

/// No other format has E4M3 scales.
inline bool has_nvfp4_scales() {
  return constants.b.scale.bits == 8 && !is_e8m0(constants.b.scale);
}

/// Whether the micro-kernel reads the scales' codes, and decodes them itself. At M = 1 each scale
/// is used once, and storing it would cost as much as decoding it.
inline bool decodes_scales_late() {
  return has_nvfp4_scales() && constants.multiplier == Multiplier::bfdot &&
         constants.weight_block == kShortestKBlock;
}

/// One register holds four blocks of four rows of the weights. Each half of it holds two of those
/// blocks, row by row, so that widening the half to 16 bits leaves each row in its own lane.
inline Size scale_code_offset(Size row, Size block) {
  const Size whole = block / kLanes * kTaskVectors + row / kLanes;
  return whole * kRegisterBytes + block / 2 % 2 * (kRegisterBytes / 2) + row % kLanes * 2 +
         block % 2;
}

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
    const Size last_row = constants.n % kTaskCols == 0 ? first_row + row : constants.n - 1;
    const Size r = least(first_row + row, last_row) / format.block_rows;
    const Size c = (col + block * constants.weight_block) / format.block_cols;
    return scale_address(format, scales, r, least(c, format.scale_cols - 1));
  }
};

/// Transposes `count` consecutive scales of each of four rows, which is 4, 8 or 16. Returns the
/// greatest byte at each place of a register.
inline U8x16 transpose_scales(const Buffer<const char*, kLanes>& rows, Size count, char* to) {
  const auto row = [&](Size index) {
    const char* const from = rows.data[index];
    if (count == kRegisterBytes) return load<U16x8>(from);
    return count == sizeof(u64) ? reinterpret<U16x8>(U64x2{load<u64>(from), 0})
                                : reinterpret<U16x8>(U32x4{load<u32>(from), 0, 0, 0});
  };
  const auto zip_rows = [&](Size first, bool is_upper) {
    return reinterpret<U32x4>(is_upper ? zip<1>(row(first), row(first + 1))
                                       : zip<0>(row(first), row(first + 1)));
  };
  U8x16 most = 0;
  BLOCKJIT_UNROLL
  for (Size i = 0; i < count / kLanes; ++i) {
    const U32x4 rows_01 = zip_rows(0, i >= 2);
    const U32x4 rows_23 = zip_rows(2, i >= 2);
    const auto codes =
        reinterpret<U8x16>(i % 2 == 0 ? zip<0>(rows_01, rows_23) : zip<1>(rows_01, rows_23));
    store<kAligned>(to + scale_code_offset(0, i * kLanes), codes);
    most = __builtin_elementwise_max(most, codes);
  }
  return most;
}

/// Gathers scales of one byte. Returns false only if all are below E4M3's NaN.
inline bool gather_scale_codes(const ScaleSource& source, char* to) {
  const Format& format = constants.b;
  const bool has_runs = format.block_cols == constants.weight_block &&
                        chunk_length(source.col) == constants.chunk &&
                        (format.swizzle_rows != 0 || source.scales.col_stride == 1);
  if (!has_runs) {
    for (Size row = 0; row < kTaskCols; ++row) {
      for (Size block = 0; block < weight_blocks(); ++block)
        to[scale_code_offset(row, block)] = *source.address(row, block);
    }
    return true;
  }
  const Size run = format.swizzle_rows != 0 ? kSwizzleCols : weight_blocks();
  const Size block_stride = greatest<Size>(format.swizzle_rows, 1);
  U8x16 most = 0;
  for (Size first = 0; first < kTaskCols; first += kLanes) {
    BLOCKJIT_UNROLL
    for (Size block = 0; block < weight_blocks(); block += run) {
      Buffer<const char*, kLanes> rows;
      BLOCKJIT_UNROLL
      for (Size i = 0; i < kLanes; ++i)
        rows.data[i] = source.address(first + i, 0) + block * block_stride;
      most = __builtin_elementwise_max(
          most, transpose_scales(rows, run, to + scale_code_offset(first, block)));
    }
  }
  return __builtin_reduce_max(most) >= kE4m3Nan;
}

/// NaN scales are rare, so looking for one costs less than handling it in every decode.
inline void mark_nan_scales(char* codes) {
#pragma nounroll
  for (Size at = 0; at < weight_blocks() * kTaskCols; at += kRegisterBytes)
    store<kAligned>(codes + at, with_marked_nans(load<U8x16, kAligned>(codes + at)));
}

/// The scales of four columns for one block, from their codes for it and for its neighbour.
inline F32x4 decode_nvfp4_scales(const char* codes, bool is_second) {
  const U32x4 pairs = small_bf16_of_scales(load<Vector<signed char, 8>>(codes));
  if (constants.multiplier != Multiplier::bfdot)
    return (is_second ? second_bf16(pairs) : first_bf16(pairs)) * kSmallBf16Gain;
  const auto small = reinterpret<Bf16x8>(pairs);
  const auto gain = reinterpret<Bf16x8>(U16x8(as_bits(kSmallBf16Gain) >> 16));
  return is_second ? bfmlalt(0, small, gain) : bfmlalb(0, small, gain);
}

/// For NVFP4 and the MX formats, whose scales are many.
inline void decode_byte_scales(const ScaleSource& source, WeightScales& to) {
  const bool may_have_nans = gather_scale_codes(source, to.codes.data);
  if (may_have_nans && has_nvfp4_scales()) mark_nan_scales(to.codes.data);
  if (decodes_scales_late()) return;
  for (Size block = 0; block < weight_blocks(); block += kLanes) {
#pragma unroll 2
    for (Size vector = 0; vector < kTaskVectors; ++vector) {
      const char* const codes = to.codes.data + scale_code_offset(vector * kLanes, block);
      const SplitBf16 e8m0 = e8m0_to_bf16(load<U8x16, kAligned>(codes));
      BLOCKJIT_UNROLL
      for (Size i = 0; i < kLanes; ++i) {
        F32x4& own = to.values.data[(block + i) * kTaskVectors + vector];
        if (has_nvfp4_scales()) {
          own = decode_nvfp4_scales(codes + scale_code_offset(0, i / 2 * 2), i % 2 != 0);
        } else {
          const U32x4 pairs = i < 2 ? e8m0.in_order<0>() : e8m0.in_order<1>();
          own = i % 2 == 0 ? first_bf16(pairs) : second_bf16(pairs);
        }
      }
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
    store<kAligned>(to.values.data + block * kTaskVectors, is_shared ? Floats(scales[0]) : scales);
  }
}

}  // namespace blockjit::arm
