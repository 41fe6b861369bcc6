// Runs one linear layer of an FP8 checkpoint, checks it against float64, and times it.
//
//     run_layer FILE.safetensors [LAYER]
//
// LAYER.weight is E4M3, and LAYER.weight_scale_inv holds a scale for each 128x128 block, as in
// DeepSeek-V3's and Qwen3's FP8 checkpoints. Without LAYER, the largest one in the file is run.

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <random>
#include <string>
#include <vector>

#include <blockjit/blockjit.hpp>

namespace bj = blockjit;

namespace {

constexpr std::int64_t kBlock = 128;

std::string largest_layer(const bj::SafetensorsFile& file) {
  std::string layer;
  std::size_t most = 0;
  for (const auto& [name, tensor] : file.tensors()) {
    if (name.ends_with(".weight") && file.tensors().contains(name + "_scale_inv") &&
        tensor.bytes.size() > most) {
      layer = name.substr(0, name.rfind('.'));
      most = tensor.bytes.size();
    }
  }
  if (most == 0) throw std::runtime_error("the file has no X.weight with an X.weight_scale_inv");
  return layer;
}

/// One finite element of a dense tensor: a sign, an exponent and a mantissa.
double element(const bj::TensorView& tensor, std::int64_t index) {
  const auto read = [&](int exponent_bits, int mantissa_bits) {
    const int size = (1 + exponent_bits + mantissa_bits) / 8;
    std::uint32_t bits = 0;
    std::memcpy(&bits, static_cast<const char*>(tensor.data()) + index * size, size);
    const double fraction = std::ldexp(bits % (1U << mantissa_bits), -mantissa_bits);
    const auto exponent = static_cast<int>((bits >> mantissa_bits) % (1U << exponent_bits));
    const double magnitude = std::ldexp(exponent == 0 ? 2 * fraction : 1 + fraction,
                                        exponent + 1 - (1 << (exponent_bits - 1)));
    return bits >> (8 * size - 1) != 0 ? -magnitude : magnitude;
  };
  if (tensor.dtype() == bj::e4m3) return read(4, 3);
  if (tensor.dtype() == bj::f16) return read(5, 10);
  if (tensor.dtype() == bj::bf16) return read(8, 7);
  if (tensor.dtype() == bj::f32) return read(8, 23);
  throw std::runtime_error("this example does not read " + bj::to_string(tensor.dtype()));
}

/// The relative error of the last row of the output.
double error_of(const bj::GemmArgs& args, const bj::TensorView& codes) {
  const std::int64_t row = args.out.shape()[0] - 1;
  const std::int64_t n = codes.shape()[0];
  const std::int64_t k = codes.shape()[1];
  double difference = 0;
  double norm = 0;
  for (std::int64_t j = 0; j < n; ++j) {
    double sum = args.bias ? element(args.bias, j) : 0;
    for (std::int64_t i = 0; i < k; ++i) {
      const double scale =
          element(args.b.scales(), j / kBlock * ((k + kBlock - 1) / kBlock) + i / kBlock);
      sum += element(args.a.values(), row * k + i) * element(codes, j * k + i) * scale;
    }
    difference += std::pow(element(args.out, row * n + j) - sum, 2);
    norm += sum * sum;
  }
  return difference == 0 ? 0 : std::sqrt(difference / norm);
}

double microseconds_of(const bj::GemmKernel& gemm, const bj::GemmArgs& args) {
  const auto start = std::chrono::steady_clock::now();
  std::chrono::duration<double, std::micro> spent{};
  int calls = 0;
  for (; spent < std::chrono::milliseconds(100); spent = std::chrono::steady_clock::now() - start) {
    gemm(args);
    ++calls;
  }
  return spent.count() / calls;
}

bool run_layer(const bj::SafetensorsFile& file, const std::string& layer) {
  const bj::TensorView codes = file.view(layer + ".weight");
  const bj::TensorView scales = file.view(layer + ".weight_scale_inv");
  const bj::TensorView bias =
      file.tensors().contains(layer + ".bias") ? file.view(layer + ".bias") : bj::TensorView();

  bj::Runtime runtime;
  const bj::PackedWeights packed = runtime.pack(codes);
  bj::GemmSpec spec{.n = codes.shape()[0],
                    .k = codes.shape()[1],
                    .a = bj::f32,
                    .b = bj::fp8_block(kBlock, kBlock).with_scale_type(scales.dtype()),
                    .out = bj::f32};
  if (bias) spec.bias = bias.dtype();
  const bj::GemmKernel gemm = runtime.compile(spec);
  std::printf("%s: %s\n", layer.c_str(), bj::to_string(spec).c_str());

  std::mt19937 random(1);
  std::normal_distribution<float> bell;
  bool right = true;
  for (const std::int64_t m : {1, 16, 128}) {
    std::vector<float> x(m * spec.k);
    std::vector<float> y(m * spec.n);
    for (float& value : x) value = bell(random);
    for (const bj::Operand& weights : {bj::Operand(codes, scales), bj::Operand(packed, scales)}) {
      const bj::GemmArgs args{.a = bj::TensorView(x.data(), bj::f32, {m, spec.k}),
                              .b = weights,
                              .out = bj::TensorView(y.data(), bj::f32, {m, spec.n}),
                              .bias = bias};
      std::ranges::fill(y, NAN);
      gemm(args);
      const double error = error_of(args, codes);
      right = right && error <= 1e-5;
      std::printf("M=%-4d %-9s %-12s %10.1f us   relative error %.1e\n", static_cast<int>(m),
                  weights.packed() ? "packed" : "in place", gemm.variant(m).c_str(),
                  microseconds_of(gemm, args), error);
    }
  }
  return right;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 2 || argc > 3 || argv[1][0] == '-') {
    std::fprintf(stderr, "usage: run_layer FILE.safetensors [LAYER]\n");
    return 2;
  }
  try {
    const bj::SafetensorsFile file(argv[1]);
    if (run_layer(file, argc == 3 ? argv[2] : largest_layer(file))) return 0;
    std::fprintf(stderr, "run_layer: the error is over 1e-5\n");
  } catch (const std::exception& error) {
    std::fprintf(stderr, "run_layer: %s\n", error.what());
  }
  return 1;
}
