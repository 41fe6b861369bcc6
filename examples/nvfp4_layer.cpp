// Runs an NVFP4 layer, with its input left alone (W4A16) and then quantized (W4A4).
//
//     nvfp4_layer [CHECKPOINT LAYER]
//
// With no checkpoint, the layer is made from random weights.

#include <cstdint>
#include <iostream>
#include <numeric>
#include <random>
#include <vector>

#include <blockjit/blockjit.hpp>

namespace bj = blockjit;

namespace {

std::vector<float> bell_values(std::int64_t count, unsigned seed) {
  std::mt19937 random(seed);
  std::normal_distribution<float> bell;
  std::vector<float> values(count);
  for (float& value : values) value = bell(random);
  return values;
}

void run(bj::Runtime& runtime, const bj::LinearWeights& weights) {
  constexpr std::int64_t kTokens = 10;
  for (const bool quantize_input : {false, true}) {
    // A checkpoint of weights alone has no scale for the input.
    if (quantize_input && !weights.input_decode_scale && !weights.input_encode_scale) return;
    const bj::Linear layer(runtime, weights,
                           {.in = bj::f32, .quantize_input = quantize_input, .pack = true});
    const std::vector<float> x = bell_values(kTokens * layer.k(), 1);
    std::vector<float> y(kTokens * layer.n());
    layer({.in = {x.data(), bj::f32, {kTokens, layer.k()}},
           .out = {y.data(), bj::f32, {kTokens, layer.n()}}});
    std::cout << to_string(layer.specs().back()) << ": y[0] = " << y[0] << '\n';
  }
}

void run_random(bj::Runtime& runtime) {
  constexpr std::int64_t kSize = 1024;
  const std::vector<float> values = bell_values(kSize * kSize, 2);
  std::vector<std::uint8_t> pairs(kSize * kSize / 2);
  std::vector<std::uint8_t> scales(kSize * kSize / 16);
  float encode_scale = 0;
  const float input_scale = 5.0F / 2688;  // For inputs up to 5.
  const bj::LinearWeights weights{.format = bj::nvfp4,
                                  .codes = {pairs.data(), bj::e2m1, {kSize, kSize}},
                                  .scales = {scales.data(), bj::e4m3, {kSize, kSize / 16}},
                                  .encode_scale = {&encode_scale, bj::f32, {}},
                                  .input_decode_scale = {&input_scale, bj::f32, {}}};
  runtime.compile(bj::QuantizeSpec{.k = kSize, .in = bj::f32, .out = bj::nvfp4})(
      {.in = {values.data(), bj::f32, {kSize, kSize}},
       .out = {weights.codes, weights.scales},
       .computed_encode_scale = weights.encode_scale});
  run(runtime, weights);

  const std::vector<float> x = bell_values(kSize, 1);
  std::cout << "before quantizing, y[0] = "
            << std::inner_product(x.begin(), x.end(), values.begin(), 0.0) << '\n';
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 1 && argc != 3) {
    std::cerr << "usage: nvfp4_layer [CHECKPOINT LAYER]\n";
    return 2;
  }
  bj::Runtime runtime;
  if (argc == 3) {
    run(runtime, bj::Checkpoint(argv[1]).weights(argv[2]));
  } else {
    run_random(runtime);
  }
  return 0;
} catch (const bj::Error& error) {
  std::cerr << "nvfp4_layer: " << error.what() << '\n';
  return 1;
}
