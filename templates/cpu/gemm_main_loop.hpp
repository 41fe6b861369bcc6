// The general GEMM's main loop. Each output is a dot product that runs along K in the lanes of one
// register, `Lanes`. Its *accumulator* is such a register in memory, whose lanes the epilogue adds.
//
// The partial sums of each K block start from zero. So scales are applied to those sums, and round
// neither operand.
#pragma once

#include "templates/cpu/gemm_panels.hpp"

namespace blockjit::cpu {

/// The panels of a register tile, from its first row and its first column on.
template <typename Lanes>
struct TileOperands {
  const float* a;
  const float* a_scales;
  const float* b;
  const float* b_scales;
  Lanes* accumulators;  ///< In rows of `kTaskCols`.
};

/// One row's scale for each lane, from element `at` of the chunk on.
template <typename Lanes>
Lanes scales_at(const float* scales, Size row, Size at) {
  const float* const first = scales + row * k_blocks_in_chunk() + at / constants.k_block;
  return has_odd_blocks() ? load<Lanes, kAligned>(first) : Lanes(*first);
}

/// The product of those scales that the operands have.
template <typename Lanes>
Lanes both_scales(const TileOperands<Lanes>& tile, Size row, Size col, Size at) {
  const Lanes of_b =
      constants.b.scale.bits == 0 ? Lanes(1) : scales_at<Lanes>(tile.b_scales, col, at);
  return constants.a.scale.bits == 0 ? of_b : scales_at<Lanes>(tile.a_scales, row, at) * of_b;
}

/// Makes up for weights that were decoded quickly.
template <typename Lanes>
Lanes with_gain(Lanes products) {
  return constants.decodes_quickly ? products * constants.b.element.f16_gain() : products;
}

template <typename Lanes>
Lanes add_products(const TileOperands<Lanes>& tile, Size row, Size col, Size at, Lanes sum) {
  const auto a = load<Lanes, kAligned>(tile.a + row * constants.chunk + at);
  const auto b = load<Lanes, kAligned>(tile.b + col * constants.chunk + at);
  if (!has_odd_blocks()) return multiply_add(a, b, sum);
  return multiply_add(with_gain(a * b), both_scales(tile, row, col, at), sum);
}

/// Adds the partial sum of the K block at `at` to its accumulator, times its scales.
template <typename Lanes>
void accumulate(const TileOperands<Lanes>& tile, Size row, Size col, Size at, Lanes sum) {
  Lanes& accumulator = tile.accumulators[row * kTaskCols + col];
  accumulator = has_odd_blocks()
                    ? sum + accumulator
                    : multiply_add(with_gain(sum), both_scales(tile, row, col, at), accumulator);
}

inline Size tile_cols() { return kTileSums / constants.tile_rows; }

/// The micro-kernel: `count` elements of K, for `tile_rows` by `tile_cols()` outputs.
template <typename Lanes>
void multiply_tile(const TileOperands<Lanes>& tile, Size count) {
  const Size end = round_up(count, kShortestKBlock);
  // With odd blocks each product is scaled already, so one partial sum takes the whole chunk.
  const Size length = has_odd_blocks() ? end : constants.k_block;
  for (Size start = 0; start < end; start += length) {
    Buffer<Lanes, kTileSums> sums;
    unrolled<kTileSums>([&](Size i) { sums.data[i] = 0; });
#pragma unroll 4
    for (Size offset = 0; offset < length; offset += constants.lanes) {
      unrolled<kTileSums>([&](Size i) {
        sums.data[i] =
            add_products(tile, i / tile_cols(), i % tile_cols(), start + offset, sums.data[i]);
      });
    }
    unrolled<kTileSums>(
        [&](Size i) { accumulate(tile, i / tile_cols(), i % tile_cols(), start, sums.data[i]); });
  }
}

/// Multiplies one panel of weights by the consecutive panels that hold `rows` of activations.
template <typename Lanes>
void multiply_panels(const float* __restrict activations, Size rows,
                     const float* __restrict weights, Size count, Lanes* __restrict accumulators) {
  const float* const weight_scales = weights + kTaskCols * constants.chunk;
  for (Size row = 0; row < rows;
       row += constants.tile_rows, activations += constants.panel_floats) {
    for (Size col = 0; col < kTaskCols; col += tile_cols()) {
      multiply_tile<Lanes>({.a = activations,
                            .a_scales = activations + constants.tile_rows * constants.chunk,
                            .b = weights + col * constants.chunk,
                            .b_scales = weight_scales + col * k_blocks_in_chunk(),
                            .accumulators = accumulators + row * kTaskCols + col},
                           count);
    }
  }
}

/// Adds the halves of a vector until it is one register.
template <typename Lanes, int kLanes>
Lanes fold_to(Vector<float, kLanes> sums) {
  if constexpr (sizeof(sums) == sizeof(Lanes)) {
    return sums;
  } else {
    return fold_to<Lanes>(lower_half(sums) + upper_half(sums));
  }
}

/// The micro-kernel for one row of activations: `count` codes of the weights of column `col`.
template <typename Lanes>
void multiply_codes(const TileOperands<Lanes>& tile, const char* codes, Size col, Size count) {
  const Encoding& type = constants.b.element;
  SpecialWatch watch;
  for (Size start = 0; start < count; start += constants.k_block) {
    const Size length =
        piece_length(count, start, constants.k_block, constants.k % constants.k_block == 0);
    Floats sums = 0;
#pragma unroll 4
    for (Size offset = 0; offset < length; offset += kVectorLength) {
      const char* const from = codes + bytes_of(type, start + offset);
      if (quick_decoding_loses_nan(type)) watch.add(type, from);
      sums = multiply_add(load<Floats, kAligned>(tile.a + start + offset),
                          decode_quickly(type, from), sums);
    }
    accumulate(tile, 0, col, start, fold_to<Lanes>(sums));
  }
  if (watch.saw_one(type)) store(tile.accumulators + col, kNanBits);
}

template <typename Lanes>
void multiply_one_row(const float* activations, const PanelSource& weights,
                      const float* weight_scales, Size count, Lanes* accumulators) {
  const TileOperands<Lanes> tile{.a = activations,
                                 .a_scales = activations + constants.chunk,
                                 .b = nullptr,
                                 .b_scales = weight_scales,
                                 .accumulators = accumulators};
  for (Size col = 0; col < kTaskCols; ++col) {
    ChunkBuffer buffer;
    multiply_codes(tile,
                   readable(constants.b.element, weights.matrix,
                            {weights.row(col), weights.col, count}, buffer.data),
                   col, count);
  }
}

}  // namespace blockjit::cpu
