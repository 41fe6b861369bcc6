// Compiles a kernel of your own: RMSNorm fused with FP8 quantize, from templates/rmsnorm_fp8.cpp.
// It checks the result against plain C++, and then feeds it to one of the library's GEMMs.

#include <cmath>
#include <cstdint>
#include <iostream>
#include <random>
#include <vector>

#include <blockjit/blockjit.hpp>

namespace bj = blockjit;

namespace {

constexpr std::int64_t kM = 37;
constexpr std::int64_t kN = 256;
constexpr std::int64_t kK = 1024;
constexpr float kEps = 1e-6F;

std::vector<float> random_values(std::int64_t count, float mean, unsigned seed) {
  std::mt19937 random(seed);
  std::normal_distribution<float> bell(mean, 1);
  std::vector<float> values(count);
  for (float& value : values) value = bell(random);
  return values;
}

/// Memory for a matrix of `rows` x kK codes, with an f32 scale for each block.
class Quantized {
 public:
  Quantized(bj::Format format, std::int64_t rows)
      : format_(format),
        rows_(rows),
        codes_(rows * kK),
        scales_(rows / format.block_rows() * kK / format.block_cols()) {}

  bj::Operand view() {
    return {bj::TensorView(codes_.data(), bj::e4m3, {rows_, kK}),
            bj::TensorView(scales_.data(), bj::f32,
                           {rows_ / format_.block_rows(), kK / format_.block_cols()})};
  }

  std::vector<float> values(bj::Runtime& runtime) {
    std::vector<float> all(rows_ * kK);
    runtime.compile(bj::DequantizeSpec{.k = kK, .in = format_, .out = bj::f32})(
        {.in = view(), .out = bj::TensorView(all.data(), bj::f32, {rows_, kK})});
    return all;
  }

 private:
  bj::Format format_;
  std::int64_t rows_;
  std::vector<std::uint8_t> codes_;
  std::vector<float> scales_;
};

std::vector<double> plain_rmsnorm(const std::vector<float>& x, const std::vector<float>& weight) {
  std::vector<double> out(x.size());
  for (std::int64_t row = 0; row < kM; ++row) {
    double squares = 0;
    for (std::int64_t k = 0; k < kK; ++k) squares += double{x[row * kK + k]} * x[row * kK + k];
    for (std::int64_t k = 0; k < kK; ++k)
      out[row * kK + k] = x[row * kK + k] / std::sqrt(squares / kK + kEps) * weight[k];
  }
  return out;
}

std::vector<double> plain_product(const std::vector<float>& a, const std::vector<float>& b) {
  std::vector<double> out(kM * kN);
  for (std::int64_t i = 0; i < kM * kN; ++i) {
    for (std::int64_t k = 0; k < kK; ++k) out[i] += double{a[i / kN * kK + k]} * b[i % kN * kK + k];
  }
  return out;
}

/// Throws unless each value is within `relative` of the wanted one, give or take `absolute`.
void check(const std::string& name, const std::vector<float>& found,
           const std::vector<double>& wanted, double relative, double absolute) {
  for (std::size_t i = 0; i < found.size(); ++i) {
    if (std::abs(found[i] - wanted[i]) <= relative * std::abs(wanted[i]) + absolute) continue;
    throw std::runtime_error(name + ": element " + std::to_string(i) + " is " +
                             std::to_string(found[i]) + ", not " + std::to_string(wanted[i]));
  }
  std::cout << name << ": all " << found.size() << " values agree with the reference\n";
}

}  // namespace

int main() try {
  constexpr bj::Format kActivations = bj::fp8_block(1, 128);
  constexpr bj::Format kWeights = bj::fp8_block(128, 128);
  bj::Runtime runtime;

  const bj::Template source(TEMPLATES "/rmsnorm_fp8.cpp");
  const bj::TemplateKernel rmsnorm = runtime.compile(bj::TemplateSpec{
      .source = source, .constants = {{"K", kK}, {"In", bj::f32}, {"Out", kActivations}}});

  const std::vector<float> x = random_values(kM * kK, 0, 1);
  const std::vector<float> weight = random_values(kK, 1, 2);
  Quantized a(kActivations, kM);
  rmsnorm({{"x", bj::TensorView(x.data(), bj::f32, {kM, kK})},
           {"weight", bj::TensorView(weight.data(), bj::f32, {kK})},
           {"out", a.view()},
           {"eps", kEps}});
  // E4M3 has 3 bits of mantissa, so rounding changes a value by up to 1/16.
  check("rmsnorm_fp8", a.values(runtime), plain_rmsnorm(x, weight), 1.0 / 16, 1e-4);

  const std::vector<float> matrix = random_values(kN * kK, 0, 3);
  Quantized b(kWeights, kN);
  runtime.compile(bj::QuantizeSpec{.k = kK, .in = bj::f32, .out = kWeights})(
      {.in = bj::TensorView(matrix.data(), bj::f32, {kN, kK}), .out = b.view()});

  std::vector<float> y(kM * kN);
  runtime.compile(bj::GemmSpec{.n = kN, .k = kK, .a = kActivations, .b = kWeights, .out = bj::f32})(
      {.a = a.view(), .b = b.view(), .out = bj::TensorView(y.data(), bj::f32, {kM, kN})});
  check("gemm", y, plain_product(a.values(runtime), b.values(runtime)), 1e-5, 1e-3);
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
