// Runs one layer of an FP8 or FP4 checkpoint, checks it against its dequantized weights, and times
// it.
//
//     run_layer CHECKPOINT [LAYER]
//
// CHECKPOINT is a folder or a safetensors file. Without LAYER, the largest quantized one is run.

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <numeric>
#include <random>
#include <string>
#include <vector>

#include <blockjit/blockjit.hpp>

namespace bj = blockjit;

namespace {

std::string largest_layer(const bj::Checkpoint& model) {
  std::string largest;
  std::int64_t most = 0;
  for (const auto& [name, layer] : model.layers()) {
    if (layer.format.scaled() && layer.n * layer.k > most) {
      largest = name;
      most = layer.n * layer.k;
    }
  }
  if (most == 0) throw std::runtime_error("the checkpoint has no quantized layer");
  return largest;
}

std::vector<float> dequantized(bj::Runtime& runtime, const bj::LinearWeights& weights) {
  const bj::Dims& shape = weights.codes.shape();
  std::vector<float> values(shape[0] * shape[1]);
  runtime.compile(bj::DequantizeSpec{.k = shape[1], .in = weights.format, .out = bj::f32})(
      {.in = {weights.codes, weights.scales},
       .out = {values.data(), bj::f32, shape},
       .decode_scale = weights.decode_scale,
       .encode_scale = weights.encode_scale});
  return values;
}

/// The relative error of the first row of `y`, against float64.
double error_of(const std::vector<float>& x, const std::vector<float>& weights,
                const std::vector<float>& y, std::int64_t k) {
  double difference = 0;
  double norm = 0;
  for (std::int64_t row = 0; row < std::ssize(weights) / k; ++row) {
    const double sum = std::inner_product(x.begin(), x.begin() + k, weights.begin() + row * k, 0.0,
                                          std::plus(), std::multiplies<double>());
    difference += std::pow(y[row] - sum, 2);
    norm += sum * sum;
  }
  return difference == 0 ? 0 : std::sqrt(difference / norm);
}

double microseconds_of(const bj::Linear& layer, const bj::LinearArgs& args) {
  const auto start = std::chrono::steady_clock::now();
  std::chrono::duration<double, std::micro> spent{};
  int calls = 0;
  for (; spent < std::chrono::milliseconds(100); spent = std::chrono::steady_clock::now() - start) {
    layer(args);
    ++calls;
  }
  return spent.count() / calls;
}

bool run_layer(const bj::Checkpoint& model, const std::string& name) {
  const auto listed = model.layers().find(name);
  const bool is_stack = listed != model.layers().end() && listed->second.experts;
  bj::LinearWeights weights = is_stack ? model.weights(name, 0) : model.weights(name);
  weights.bias = {};  // The check is of the product alone.

  bj::Runtime runtime;
  const std::vector<float> plain = dequantized(runtime, weights);
  std::mt19937 random(1);
  std::normal_distribution<float> bell;
  bool right = true;
  for (const bool pack : {false, true}) {
    const bj::Linear layer(runtime, weights, {.in = bj::f32, .pack = pack});
    std::printf("%s %s: %s\n", pack ? "Packed" : "In place", name.c_str(),
                to_string(layer.specs().back()).c_str());
    for (const std::int64_t m : {1, 16, 128}) {
      std::vector<float> x(m * layer.k());
      std::vector<float> y(m * layer.n());
      std::ranges::generate(x, [&] { return bell(random); });
      const double time = microseconds_of(layer, {.in = {x.data(), bj::f32, {m, layer.k()}},
                                                  .out = {y.data(), bj::f32, {m, layer.n()}}});
      const double error = error_of(x, plain, y, layer.k());
      right = right && error <= 1e-5;
      std::printf("  M=%-4d %10.1f us   relative error %.1e\n", static_cast<int>(m), time, error);
    }
  }
  return right;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 2 || argc > 3 || argv[1][0] == '-') {
    std::fprintf(stderr, "usage: run_layer CHECKPOINT [LAYER]\n");
    return 2;
  }
  try {
    const bj::Checkpoint model(argv[1]);
    if (run_layer(model, argc == 3 ? argv[2] : largest_layer(model))) return 0;
    std::fprintf(stderr, "run_layer: the error is over 1e-5\n");
  } catch (const std::exception& error) {
    std::fprintf(stderr, "run_layer: %s\n", error.what());
  }
  return 1;
}
