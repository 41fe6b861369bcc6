#include "runtime/reference/quantize.hpp"

#include <algorithm>
#include <cmath>

#include "runtime/reference/elements.hpp"
#include "runtime/reference/scale_grid.hpp"

namespace blockjit::reference {
namespace {

std::uint32_t bits_at(const TensorView& view, std::int64_t offset) {
  return load_bits(view.dtype(), view.data(), offset);
}

/// Every type's values are exact in f32.
float value_at(const TensorView& view, std::int64_t offset) {
  return static_cast<float>(decode(view.dtype(), bits_at(view, offset)));
}

void put(const TensorView& view, std::int64_t offset, std::uint32_t bits) {
  store_bits(view.dtype(), const_cast<void*>(view.data()), offset, bits);
}

std::int64_t offset_of(const TensorView& matrix, std::int64_t row, std::int64_t col) {
  return row * matrix.strides()[0] + col * matrix.strides()[1];
}

void zero_padding(const Grid& grid, std::int64_t m, std::int64_t matrices) {
  if (!grid.swizzled()) return;
  for (std::int64_t i = 0; i < matrices * grid.padded_size(m); ++i) put(grid.scales, i, 0);
}

/// Calls `visit(row, col)` for each element of block (r, c).
template <typename Visit>
void each_element(const Format& format, const Dims& shape, std::int64_t r, std::int64_t c,
                  const Visit& visit) {
  const std::int64_t top = r * format.block_rows();
  const std::int64_t left = c * format.block_cols();
  for (std::int64_t row = top; row < shape[0] && row - top < format.block_rows(); ++row) {
    for (std::int64_t col = left; col < shape[1] && col - left < format.block_cols(); ++col) {
      visit(row, col);
    }
  }
}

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
  const bool is_fp4 = spec.out.element() == e2m1;
  if (amax == 0) return 0;
  if (spec.rounding == ScaleRounding::floor) {
    return std::clamp(std::ilogb(amax) - (is_fp4 ? 2 : 8) + 127, 0, 254);
  }
  const float least = amax * (is_fp4 ? 1.0F / 6 : 1.0F / 448);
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
  return std::clamp(encode(type, amax / 448), 1U, encode(type, INFINITY) - 1);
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

void dequantize(const DequantizeSpec& spec, const DequantizeArgs& args) {
  const TensorView& codes = args.in.values();
  const Grid grid{.format = spec.in, .scales = args.in.scales(), .k = spec.k};
  for (std::int64_t r = 0; r < grid.rows(codes.shape()[0]); ++r) {
    for (std::int64_t c = 0; c < grid.cols(); ++c) {
      float scale = value_at(grid.scales, grid.offset(r, c));
      if (args.decode_scale) scale *= value_at(args.decode_scale, 0);
      if (args.encode_scale) scale /= value_at(args.encode_scale, 0);
      each_element(spec.in, codes.shape(), r, c, [&](std::int64_t row, std::int64_t col) {
        const float product = value_at(codes, offset_of(codes, row, col)) * scale;
        put(args.out, offset_of(args.out, row, col), encode(spec.out, product));
      });
    }
  }
}

void relayout(const RelayoutSpec& spec, const RelayoutArgs& args, std::int64_t m,
              std::int64_t matrices) {
  const Grid from{.format = spec.in, .scales = args.in, .k = spec.k};
  const Grid to{.format = spec.out, .scales = args.out, .k = spec.k};
  zero_padding(to, m, matrices);
  for (std::int64_t matrix = 0; matrix < matrices; ++matrix) {
    for (std::int64_t r = 0; r < from.rows(m); ++r) {
      for (std::int64_t c = 0; c < from.cols(); ++c) {
        put(args.out, to.start(matrix, m) + to.offset(r, c),
            bits_at(args.in, from.start(matrix, m) + from.offset(r, c)));
      }
    }
  }
}

}  // namespace blockjit::reference
