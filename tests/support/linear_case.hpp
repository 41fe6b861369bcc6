#pragma once

#include <optional>
#include <vector>

#include "tests/support/gemm_case.hpp"

namespace blockjit::test {

/// A layer's seeded tensors, between guard pages. NVFP4 has ModelOpt's global scales.
struct TestLayer {
  TestLayer(const Format& format, std::int64_t n, std::int64_t k, std::uint64_t seed = 1);
  /// Its views point into it.
  TestLayer(const TestLayer&) = delete;
  TestLayer& operator=(const TestLayer&) = delete;
  ~TestLayer() = default;

  std::mt19937_64 random;
  TestOperand operand;
  GuardedMatrix bias;
  float decode_scale = 0.0371F;
  float input_decode_scale = 5.0F / 2688;
  LinearWeights weights;
};

/// What the layer must give, in float64, from the definitions alone. It reads the decode scales.
std::vector<double> expected_output(const LinearWeights& weights, const GuardedMatrix& in,
                                    const std::optional<Format>& quantized_to = {});

/// Calls it, with guarded output and workspace. Its views are the host's on any device.
GuardedMatrix output_of(const Linear& layer, const GuardedMatrix& in, DType out = f32);

std::vector<double> values_of(const GuardedMatrix& matrix);

/// By the relative norm, allowing for the rounding of the output's type.
testing::AssertionResult is_near(const GuardedMatrix& out, const std::vector<double>& expected);

}  // namespace blockjit::test
