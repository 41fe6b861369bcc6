// Finding the *amax* of each block of a tile: its largest magnitude. Magnitudes are compared as
// integers, undecoded, so a NaN or an infinity wins over every finite value. `Bits` is the signed
// integer as wide as the input's type.
#pragma once

#include "templates/cpu/cast_tiles.hpp"

namespace blockjit::cpu {

constexpr int kMaximaLanes = 16;
/// Running maxima of one block, lane by lane.
template <typename Bits>
using Maxima = Vector<Bits, kMaximaLanes>;

/// A scalar or a vector.
template <typename Bits, typename Magnitudes>
auto is_finite(Magnitudes magnitudes) {
  return magnitudes < static_cast<Bits>(constants.plain.lowest_special());
}

template <typename Bits>
Maxima<Bits> magnitudes_at(const char* from) {
  return load<Maxima<Bits>>(from) & static_cast<Bits>(constants.plain.magnitude_mask());
}

/// Which elements `raise_maxima` passes over.
enum class Skip {
  nothing,   ///< It reads whole vectors, so what follows the last element must be zeros.
  the_rest,  ///< Those past the count, which belong to the next block.
  not_finite
};

template <typename Bits>
Maxima<Bits> raise_maxima(Maxima<Bits> maxima, const char* from, Size count, Skip skip) {
  constexpr Maxima<Bits> kLanes{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
#pragma unroll 4
  for (Size at = 0; at < count; at += kMaximaLanes) {
    auto magnitudes = magnitudes_at<Bits>(from + at * sizeof(Bits));
    if (skip == Skip::the_rest) magnitudes &= kLanes < static_cast<Bits>(count - at);
    if (skip == Skip::not_finite) magnitudes &= is_finite<Bits>(magnitudes);
    maxima = __builtin_elementwise_max(maxima, magnitudes);
  }
  return maxima;
}

/// Raises the maxima of each block by its part of one segment.
template <typename Bits>
void measure_segment(const CastBlock& block, const Segment& segment, bool is_first,
                     Maxima<Bits>* maxima) {
  const Size block_cols = constants.format.block_cols;
  const bool all_are_whole = constants.k % block_cols == 0 && block_cols <= kLongestSegment;
  const bool is_regular = blocks_hold_runs_of(kMaximaLanes);
  SegmentBuffer<Bits> buffer;
  const char* from = buffer.data;
  if (is_regular) {
    from = readable(constants.plain, block.plain, segment, buffer.data);
  } else {
    // The last load of the last block may pass the end of the segment.
    copy_to_buffer(constants.plain, block.plain, segment, buffer.data);
  }
  for (Size at = 0; at < segment.count; at += block_cols, ++maxima) {
    *maxima = raise_maxima<Bits>(is_first ? Maxima<Bits>(0) : *maxima, from + at * sizeof(Bits),
                                 piece_length(segment.count, at, block_cols, all_are_whole),
                                 is_regular ? Skip::nothing : Skip::the_rest);
  }
}

/// Reduces the maxima of `kBlocks` blocks side by side, so that lane i of the result belongs to
/// block i % kBlocks. That takes one maximum and two shuffles a block, where reducing each alone
/// takes four of each. Until the last step, the shuffles of a 16-bit type stay inside 128 bits.
template <int kBlocks, typename Bits>
Maxima<Bits> reduce_side_by_side(const Maxima<Bits>* maxima) {
  if constexpr (kBlocks == 1) {
    return *maxima;
  } else {
    const Maxima<Bits> first = reduce_side_by_side<kBlocks / 2, Bits>(maxima);
    const Maxima<Bits> second = reduce_side_by_side<kBlocks / 2, Bits>(maxima + kBlocks / 2);
    // Both shuffles interleave runs of the two inputs, taken from the low or the high half of each
    // group of lanes.
    constexpr int kRun = kBlocks / 2;
    constexpr int kGroup = kBlocks == kMaximaLanes ? 16 : 8;
    constexpr auto kLow = [](int lane) {
      const int run = lane % kGroup / kRun;
      return run % 2 * kMaximaLanes + lane / kGroup * kGroup + run / 2 * kRun + lane % kRun;
    };
    constexpr auto kHigh = [](int lane) { return decltype(kLow)()(lane) + kGroup / 2; };
    return __builtin_elementwise_max(shuffle<kMaximaLanes, kLow>(first, second),
                                     shuffle<kMaximaLanes, kHigh>(first, second));
  }
}

/// Whether `measure_short_blocks` serves every tile.
inline bool has_short_blocks() {
  const CastConstants& c = constants;
  const Size cols = c.format.block_cols;
  const Size last_tile = (c.k - 1) % c.tile_cols + 1;
  return c.tile_rows == 1 && cols % kMaximaLanes == 0 && cols <= kVectorLength && c.k % cols == 0 &&
         last_tile >= kMaximaLanes * cols;
}

/// With a block every 16 or 32 elements, storing its maxima would cost as much as finding them, so
/// they stay in registers. The last group of blocks overlaps the one before, if it has to.
template <typename Bits>
void measure_short_blocks(const CastBlock& block, const Tile& tile, Bits* amaxes) {
  const Size cols = constants.format.block_cols;
  const Size blocks = blocks_in(tile);
  SegmentBuffer<Bits> buffer;
  const char* const from =
      readable(constants.plain, block.plain, {tile.row, tile.col, tile.cols}, buffer.data);
  for (Size group = 0; group < blocks; group += kMaximaLanes) {
    const Size first = least(group, blocks - kMaximaLanes);
    Buffer<Maxima<Bits>, kMaximaLanes> maxima;
    unrolled<kMaximaLanes>([&](Size i) {
      const char* const own = from + (first + i) * cols * sizeof(Bits);
      maxima.data[i] = magnitudes_at<Bits>(own);
      if (cols > kMaximaLanes) {
        maxima.data[i] = __builtin_elementwise_max(maxima.data[i],
                                                   magnitudes_at<Bits>(own + sizeof(Maxima<Bits>)));
      }
    });
    store(amaxes + first, reduce_side_by_side<kMaximaLanes, Bits>(maxima.data));
  }
  store(amaxes + blocks, Vector<Bits, kVectorLength>(0));
}

/// Writes the amax of each block, with zeros up to a whole vector.
template <typename Bits>
void measure_tile(const CastBlock& block, const Tile& tile, Bits* amaxes) {
  if (has_short_blocks()) {
    measure_short_blocks(block, tile, amaxes);
    return;
  }
  Buffer<Maxima<Bits>, kMostBlocksInTile> maxima;
  each_segment(tile, [&](const Segment& segment) {
    measure_segment<Bits>(block, segment, segment.row == tile.row && segment.col == tile.col,
                          maxima.data);
  });
  const Size blocks = blocks_in(tile);
  const Size padded = round_up(blocks, kVectorLength);
  zero_bytes(maxima.data + blocks, (padded - blocks) * sizeof(Maxima<Bits>));
  for (Size at = 0; at < padded; at += kMaximaLanes) {
    store<kAligned>(amaxes + at, reduce_side_by_side<kMaximaLanes, Bits>(maxima.data + at));
  }
}

/// Raises the amax of the whole tensor, which is in scratch, by one task's elements. NVFP4's global
/// scale takes finite elements alone.
template <typename Bits>
void survey_task(const CastBlock& block, Size task) {
  each_tile(block, task, [&](const Tile& tile) {
    each_segment(tile, [&](const Segment& segment) {
      SegmentBuffer<Bits> buffer;
      const char* const from = readable(constants.plain, block.plain, segment, buffer.data);
      const Skip skip = constants.has_global_scale ? Skip::not_finite : Skip::nothing;
      const Bits amax = __builtin_reduce_max(raise_maxima<Bits>(0, from, segment.count, skip));
      auto* const shared = static_cast<Bits*>(block.pass.scratch);
      if (amax > __atomic_load_n(shared, __ATOMIC_RELAXED))
        __atomic_fetch_max(shared, amax, __ATOMIC_RELAXED);
    });
  });
}

/// What the survey found, with zeros up to a whole vector.
template <typename Bits>
Vector<Bits, kVectorLength> surveyed_amax(const CastBlock& block) {
  return {load<Bits>(block.pass.scratch)};
}

}  // namespace blockjit::cpu
