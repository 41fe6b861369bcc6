// Dequantize. For each tile, which is one row high, decode its scales and then its elements.
//
// A quick loop folds the decoder's gain into the scales, and assumes that no result is a NaN. A
// segment with a code that is not finite, or with a scale too large for the gain, is done again by
// a careful loop.

#include "templates/cpu/architecture.hpp"
#include "templates/cpu/cast_tiles.hpp"

namespace blockjit::cpu {
namespace {

/// For each block of a tile.
struct Factors {
  PerBlock<float> exact;
  PerBlock<float> with_gain;
};

Floats with_global_scale(const CastBlock& block, Floats scales) {
  if (!constants.has_global_scale) return scales;
  const auto global = load<float>(block.global_scale.data);
  if (block.divides == 0) return scales * global;
  const Floats quotients = scales / global;
  keep_as_branch();  // Otherwise every call would divide.
  return quotients;
}

/// Returns whether every factor is finite with the gain.
bool decode_scales(const CastBlock& block, const Tile& tile, Factors& factors) {
  using Ints = Vector<int, kVectorLength>;
  const Format& format = constants.format;
  const Size blocks = blocks_in(tile);
  ScaleBuffer scales;
  move_tile_scales<Move::to_buffer>(block, tile, scales);
  pad(format.scale, scales.data, blocks);
  Ints highest_exponent = 0;
  for (Size at = 0; at < blocks; at += kVectorLength) {
    const Floats exact = with_global_scale(
        block, interleave(decode(format.scale, scales.data + bytes_of(format.scale, at))));
    const Floats with_gain = exact * format.element.f16_gain();
    store<kAligned>(factors.exact.data + at, exact);
    store<kAligned>(factors.with_gain.data + at, with_gain);
    highest_exponent = __builtin_elementwise_max(
        highest_exponent, reinterpret<Ints>(as_bits(with_gain) & kF32ExponentMask));
  }
  return __builtin_reduce_max(highest_exponent) < static_cast<int>(kF32ExponentMask);
}

/// For values that hold no NaN.
template <typename Bits>
Vector<Bits, kVectorLength> encode_numbers(Floats values) {
  if constexpr (sizeof(Bits) == 2) {
    if (constants.is_exact_in_bf16) return high_halves(as_bits(values));
  }
  Vector<Bits, kVectorLength> bits;
  encode(constants.plain, &bits, values, Nans::none);
  return bits;
}

/// Returns whether every code was finite.
template <typename Bits>
bool dequantize_quickly(const char* from, char* to, Size count, const float* factors,
                        bool streams) {
  constexpr Size kPrefetchAhead = 2048;
  const Encoding& code = constants.format.element;
  SpecialWatch watch;
  for (Size at = 0; at < count; at += kVectorLength) {
    const char* const source = from + bytes_of(code, at);
    char* const destination = to + at * sizeof(Bits);
    prefetch_to_l1(source + kPrefetchAhead);
    watch.add(code, source);
    const auto bits =
        encode_numbers<Bits>(decode_quickly(code, source) * factors_of_vector(factors, at));
    store_output<Bits>(destination, bits, streams);
  }
  return !watch.saw_one(code);
}

void dequantize_carefully(const char* from, char* to, Size count, const float* factors) {
  const Encoding& code = constants.format.element;
  for (Size at = 0; at < count; at += kVectorLength) {
    const Floats values =
        decode_codes(code, from + bytes_of(code, at)) * factors_of_vector(factors, at);
    encode(constants.plain, to + bytes_of(constants.plain, at), values, Nans::possible);
  }
}

template <typename Bits>
void dequantize_tile(const CastBlock& block, const Tile& tile) {
  Factors factors;
  const bool are_finite = decode_scales(block, tile, factors);
  each_segment(tile, [&](const Segment& segment) {
    SegmentBuffer<u8> code_buffer;
    SegmentBuffer<Bits> plain_buffer;
    const char* const from =
        readable(constants.format.element, block.codes, segment, code_buffer.data);
    char* const to = writable(constants.plain, block.plain, segment, plain_buffer.data);
    const bool streams = is_streamed(block, constants.plain, block.plain, segment.count, to);
    if (!dequantize_quickly<Bits>(from, to, segment.count, factors.with_gain.data, streams) ||
        !are_finite) {
      dequantize_carefully(from, to, segment.count, factors.exact.data);
    }
    commit(constants.plain, block.plain, segment, plain_buffer.data);
  });
}

}  // namespace

extern "C" {

[[gnu::noinline]] void dequantize_task(const CastBlock& __restrict block, Size task) {
  each_tile(block, task, [&](const Tile& tile) {
    is_f32(constants.plain) ? dequantize_tile<u32>(block, tile) : dequantize_tile<u16>(block, tile);
  });
  finish_streaming();
}

void dequantize(const CastBlock& block, Size task) { in_ieee_mode<dequantize_task>(block, task); }

}  // extern "C"

}  // namespace blockjit::cpu
