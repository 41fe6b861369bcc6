// The shortest use of blockjit: describe, compile, call.

#include <cstdint>
#include <iostream>
#include <vector>

#include <blockjit/blockjit.hpp>

namespace bj = blockjit;

int main() {
  constexpr std::int64_t kM = 2;
  constexpr std::int64_t kN = 128;
  constexpr std::int64_t kK = 256;
  const std::vector<float> x(kM * kK, 1.0F);
  const std::vector<std::uint8_t> codes(kN * kK, 0x38);  // 1.0 in E4M3
  const std::vector<float> scales{0.25F, 0.75F};
  std::vector<float> y(kM * kN);

  bj::Runtime runtime;
  const bj::GemmKernel gemm = runtime.compile(
      bj::GemmSpec{.n = kN, .k = kK, .a = bj::f32, .b = bj::fp8_block(128, 128), .out = bj::f32});

  gemm({.a = bj::TensorView(x.data(), bj::f32, {kM, kK}),
        .b = {bj::TensorView(codes.data(), bj::e4m3, {kN, kK}),
              bj::TensorView(scales.data(), bj::f32, {1, 2})},
        .out = bj::TensorView(y.data(), bj::f32, {kM, kN})});
  std::cout << "y[0] = " << y[0] << '\n';
}
