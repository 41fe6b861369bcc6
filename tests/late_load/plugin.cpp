#include <vector>

#include <blockjit/blockjit.hpp>

extern "C" [[gnu::visibility("default")]] bool gemm_is_right() {
  namespace bj = blockjit;
  constexpr std::int64_t kSize = 512;
  const std::vector<std::uint8_t> codes(kSize * kSize, 0x38);
  const std::vector<float> ones(kSize, 1);
  std::vector<float> out(kSize);
  bj::Runtime runtime({.cache_dir = "", .jit = true, .num_threads = 2});
  runtime.compile({.n = kSize, .k = kSize, .b = bj::fp8_row})(
      {.a = bj::TensorView(ones.data(), bj::f32, {1, kSize}),
       .b = {bj::TensorView(codes.data(), bj::e4m3, {kSize, kSize}),
             bj::TensorView(ones.data(), bj::f32, {kSize})},
       .out = {out.data(), bj::f32, {1, kSize}}});
  return out == std::vector<float>(kSize, kSize);
}
