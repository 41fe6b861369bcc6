#include "runtime/ops/quantize/reference.hpp"

#include <algorithm>
#include <cmath>

#include "runtime/reference/elements.hpp"
#include "runtime/reference/tensors.hpp"

namespace blockjit::reference {
namespace {

float reciprocal_or_zero(float value) { return value == 0 ? 0 : 1 / value; }

float computed_encode_scale(const TensorView& in) {
  float amax = 0;
  each_element(fp8_tensor, in.shape(), 0, 0, [&](std::int64_t row, std::int64_t col) {
    const float value = value_at(in, offset_of(in, row, col));
    if (std::isfinite(value)) amax = std::max(amax, std::abs(value));
  });
  return amax == 0 ? 1 : std::min(2688 / amax, 0x1p118F);
}

std::uint32_t e8m0_scale(const QuantizeSpec& spec, float amax) {
  const float largest = traits(spec.out.element()).largest;
  if (amax == 0) return 0;
  if (spec.rounding == ScaleRounding::floor) {
    return std::clamp(std::ilogb(amax) - std::ilogb(largest) + 127, 0, 254);
  }
  const float least = amax * (1 / largest);
  std::uint32_t byte = std::max<std::uint32_t>(encode(e8m0, least), 1) - 1;
  while (decode(e8m0, byte) < least) ++byte;
  return byte;
}

/// The bits of the scale of a block whose elements are finite.
std::uint32_t scale_of(const QuantizeSpec& spec, float amax, float global) {
  const DType type = spec.out.scale_type();
  if (type == e8m0) return e8m0_scale(spec, amax);
  if (type == e4m3) return encode(e4m3, global * (amax * (1.0F / 6)));
  if (amax == 0) return encode(type, 1);
  // Positive floats are in the order of their bits.
  return std::clamp(encode(type, amax / traits(spec.out.element()).largest), 1U,
                    encode(type, INFINITY) - 1);
}

}  // namespace

void quantize(const QuantizeSpec& spec, const QuantizeArgs& args) {
  const TensorView& in = args.in;
  const TensorView& codes = args.out.values();
  const Grid grid{.format = spec.out, .scales = args.out.scales(), .k = spec.k};
  const DType scale_type = spec.out.scale_type();
  float global = args.encode_scale ? value_at(args.encode_scale, 0) : 1;
  if (args.computed_encode_scale) {
    global = computed_encode_scale(in);
    put(args.computed_encode_scale, 0, encode(f32, global));
  }

  zero_padding(grid, in.shape()[0], 1);
  for (std::int64_t r = 0; r < grid.rows(in.shape()[0]); ++r) {
    for (std::int64_t c = 0; c < grid.cols(); ++c) {
      float amax = 0;
      bool is_finite = true;
      each_element(spec.out, in.shape(), r, c, [&](std::int64_t row, std::int64_t col) {
        const float x = value_at(in, offset_of(in, row, col));
        is_finite = is_finite && std::isfinite(x);
        amax = std::max(amax, std::abs(x));
      });
      std::uint32_t bits = encode(scale_type, NAN);
      if (is_finite) {
        bits = args.static_scale ? bits_at(args.static_scale, 0) : scale_of(spec, amax, global);
      }
      put(grid.scales, grid.offset(r, c), bits);

      const auto scale = static_cast<float>(decode(scale_type, bits));
      const float multiplier = reciprocal_or_zero(scale * reciprocal_or_zero(global));
      each_element(spec.out, in.shape(), r, c, [&](std::int64_t row, std::int64_t col) {
        const float x = value_at(in, offset_of(in, row, col));
        const float scaled = scale_type == e4m3 ? x * multiplier : x / scale;
        put(codes, offset_of(codes, row, col), is_finite ? encode(codes.dtype(), scaled) : 0);
      });
    }
  }
}

}  // namespace blockjit::reference
