// Quantize. For each tile, find its blocks' amaxes, choose their scales, and encode the elements,
// which are then still in the cache. A scale for the whole tensor needs a *survey* of it first.

#include "templates/common/choose_scale.hpp"
#include "templates/cpu/amax.hpp"
#include "templates/cpu/architecture.hpp"

namespace blockjit::cpu {
namespace {

/// Elements are divided by a float scale. They are multiplied by the reciprocal of any other: that
/// is NVFP4's definition, and for a power of two it gives the same.
bool divides_by_scale() { return constants.rule == ScaleRule::quotient; }

/// Writes each block's encoded scale, and the factor that its elements are divided or multiplied
/// by. Returns whether every amax is finite.
template <typename Bits>
bool choose_scales(const CastBlock& block, Size blocks, const Bits* amaxes, char* scales,
                   float* factors) {
  const Format& format = constants.format;
  const float global = constants.has_global_scale ? load<float>(block.global_scale.data) : 1;
  Maxima<Bits> highest = 0;
  for (Size at = 0; at < blocks; at += kVectorLength) {
    highest = raise_maxima<Bits>(highest, reinterpret_cast<const char*>(amaxes + at), kVectorLength,
                                 Skip::nothing);
    Floats wanted = choose_scale(constants.rule, format.element, format.scale,
                                 decode(constants.plain, amaxes + at), global);
    // FP8 may be given a static scale, which replaces those from the rule.
    if (divides_by_scale() && block.global_scale.data != nullptr)
      wanted = load<float>(block.global_scale.data);

    char* const encoded = scales + bytes_of(format.scale, at);
    encode(format.scale, encoded, wanted, Nans::none);
    const Floats scale = decode(format.scale, encoded);
    store<kAligned>(factors + at,
                    interleave(divides_by_scale() ? scale : element_multiplier(scale, 1 / global)));
  }
  return __builtin_reduce_and(is_finite<Bits>(highest)) != 0;
}

/// Factors are not negative, so the signs skip the arithmetic, and stay in the input's narrow
/// lanes.
template <typename Bits>
void encode_vector(const char* from, char* to, Floats factors) {
  const auto bits = load<Vector<Bits, kVectorLength>>(from);
  const auto magnitude_bits = bits & static_cast<Bits>(constants.plain.magnitude_mask());
  const Floats magnitudes = decode(constants.plain, &magnitude_bits);
  encode_codes(constants.format.element, to,
               divides_by_scale() ? magnitudes / factors : magnitudes * factors,
               convert<u8>(bits < 0));
}

/// Measuring a tile would wait for memory, which encoding leaves idle. So encoding one tile
/// prefetches the next.
void prefetch_next_tile(const Encoding& type, const char* vector) {
  const char* const ahead = vector + bytes_of(type, constants.tile_cols);
  prefetch_to_l2(ahead);
  if (bytes_of(type, kVectorLength) > kCacheLine) prefetch_to_l2(ahead + kCacheLine);
}

template <typename Bits>
void encode_segment(const CastBlock& block, const Segment& segment, const float* factors) {
  const Encoding& code = constants.format.element;
  SegmentBuffer<Bits> plain_buffer;
  SegmentBuffer<u8> code_buffer;
  const char* const from = readable(constants.plain, block.plain, segment, plain_buffer.data);
  char* const to = writable(code, block.codes, segment, code_buffer.data);
  const bool streams = is_streamed(block, code, block.codes, segment.count, to);
  for (Size at = 0; at < segment.count; at += kVectorLength) {
    const char* const source = from + at * sizeof(Bits);
    char* const destination = to + bytes_of(code, at);
    prefetch_next_tile(constants.plain, source);
    if (!streams) prefetch_next_tile(code, destination);
    Bytes codes;
    encode_vector<Bits>(
        source, constants.stream_from_rows == 0 ? destination : reinterpret_cast<char*>(&codes),
        factors_of_vector(factors, at));
    if (constants.stream_from_rows != 0) store_output<u8>(destination, codes, streams);
  }
  commit(code, block.codes, segment, code_buffer.data);
}

/// Gives a NaN scale and zero codes to each block whose amax is not finite.
template <typename Bits>
void mark_blocks_not_finite(const CastBlock& block, const Tile& tile, const Bits* amaxes,
                            char* scales) {
  const Format& format = constants.format;
  const u32 nan = format.scale.magnitude_mask();
  for (Size index = 0; index < blocks_in(tile); ++index) {
    if (is_finite<Bits>(amaxes[index])) continue;
    copy_constant(scales + bytes_of(format.scale, index), &nan, item_bytes(format.scale));
    const Size at = index * format.block_cols;
    const Size items = items_of(format.element, piece_length(tile.cols, at, format.block_cols));
    for (Size row = tile.row; row < tile.row + tile.rows; ++row) {
      char* const first = address(format.element, block.codes, row, tile.col + at);
      for (Size item = 0; item < items; ++item) first[item * block.codes.col_stride] = 0;
    }
  }
}

template <typename Bits>
void quantize_tile(const CastBlock& block, const Tile& tile) {
  PerBlock<Bits> amaxes;
  PerBlock<float> factors;
  ScaleBuffer scales;
  if (constants.is_one_block) {
    store<kAligned>(amaxes.data, surveyed_amax<Bits>(block));
  } else {
    measure_tile(block, tile, amaxes.data);
  }
  const bool are_finite =
      choose_scales(block, blocks_in(tile), amaxes.data, scales.data, factors.data);
  each_segment(tile,
               [&](const Segment& segment) { encode_segment<Bits>(block, segment, factors.data); });
  if (!are_finite) mark_blocks_not_finite(block, tile, amaxes.data, scales.data);
  // Every tile has chosen the tensor's one scale, and the first writes it.
  if (constants.is_one_block && (tile.row != 0 || tile.col != 0)) return;
  move_tile_scales<Move::to_grid>(block, tile, scales);
}

template <typename Bits>
float surveyed_value(const CastBlock& block) {
  const auto amax = surveyed_amax<Bits>(block);
  return decode(constants.plain, &amax)[0];
}

}  // namespace

extern "C" {

[[gnu::noinline]] void quantize_task(const CastBlock& __restrict block, Size task) {
  each_tile(block, task, [&](const Tile& tile) {
    is_f32(constants.plain) ? quantize_tile<int>(block, tile) : quantize_tile<short>(block, tile);
  });
  if (constants.stream_from_rows != 0) finish_streaming();
}

[[gnu::noinline]] void choose_global_scale_task(const CastBlock& __restrict block, Size /*task*/) {
  const float amax =
      is_f32(constants.plain) ? surveyed_value<int>(block) : surveyed_value<short>(block);
  store(block.global_scale.bytes(),
        choose_encode_scale(constants.format.element, constants.format.scale, amax));
}

// The stages, in the order in which they run.

void begin_survey(const CastBlock& block, Size /*task*/) { store(block.pass.scratch, u32{0}); }

void survey(const CastBlock& __restrict block, Size task) {
  is_f32(constants.plain) ? survey_task<int>(block, task) : survey_task<short>(block, task);
}

void choose_global_scale(const CastBlock& block, Size task) {
  in_ieee_mode<choose_global_scale_task>(block, task);
}

void clear(const CastBlock& __restrict block, Size /*task*/) {
  clear_padding(constants.format, block.scales, block.pass.rows);
}

void quantize(const CastBlock& block, Size task) { in_ieee_mode<quantize_task>(block, task); }

}  // extern "C"

}  // namespace blockjit::cpu
