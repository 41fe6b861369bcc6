// Quantizes a matrix to NVFP4 with swizzled scales, unswizzles them, and dequantizes it again.

#include <cstdint>
#include <iostream>
#include <vector>

#include <blockjit/blockjit.hpp>

namespace bj = blockjit;

int main() try {
  constexpr std::int64_t kM = 3;
  constexpr std::int64_t kK = 64;
  const bj::Format swizzled = bj::nvfp4.with_layout(bj::ScaleLayout::swizzled);

  bj::Runtime runtime;
  const auto quantize = runtime.compile(bj::QuantizeSpec{.k = kK, .in = bj::f32, .out = swizzled});
  const auto unswizzle =
      runtime.compile(bj::RelayoutSpec{.k = kK, .in = swizzled, .out = bj::nvfp4});
  const auto dequantize =
      runtime.compile(bj::DequantizeSpec{.k = kK, .in = bj::nvfp4, .out = bj::f32});

  std::vector<float> x{6, -1.5, 0.7F};
  x.resize(kM * kK);
  std::vector<float> y(kM * kK);
  std::vector<std::uint8_t> pairs(kM * kK / 2);
  std::vector<std::uint8_t> tiles(128 * kK / 16);  // Swizzling pads the rows to 128.
  std::vector<std::uint8_t> rows(kM * kK / 16);
  const bj::TensorView codes(pairs.data(), bj::e2m1, {kM, kK});
  const bj::TensorView swizzled_scales(tiles.data(), bj::e4m3, {std::ssize(tiles)});
  const bj::TensorView scales(rows.data(), bj::e4m3, {kM, kK / 16});

  float encode_scale = 0;
  quantize({.in = {x.data(), bj::f32, {kM, kK}},
            .out = {codes, swizzled_scales},
            .computed_encode_scale = {&encode_scale, bj::f32, {}}});
  unswizzle({.in = swizzled_scales, .out = scales});
  const float decode_scale = 1 / encode_scale;
  dequantize({.in = {codes, scales},
              .out = {y.data(), bj::f32, {kM, kK}},
              .decode_scale = {&decode_scale, bj::f32, {}}});

  std::cout << "encode scale " << encode_scale << ", and " << x[0] << ' ' << x[1] << ' ' << x[2]
            << " came back as " << y[0] << ' ' << y[1] << ' ' << y[2] << '\n';
  return 0;
} catch (const bj::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
