#pragma once

#include <optional>
#include <vector>

#include <blockjit/linear.hpp>

#include "models/linear/store.hpp"

namespace blockjit {

struct Linear::State {
  struct Quantizer {
    QuantizeKernel kernel;
    TensorView encode_scale;
    TensorView static_scale;
  };

  /// One GEMM, which writes some of the output's columns.
  struct Step {
    /// Runs first. Without it, a quantized GEMM reuses the input of the step before.
    std::optional<Quantizer> quantizer;
    GemmKernel gemm;
    std::int64_t first_col = 0;
    PackedWeights packed;
    Operand weights;
    TensorView bias;
    TensorView alpha;
  };

  /// Checks the parts, makes the copies that they need, and compiles.
  State(Runtime& runtime, const std::vector<LinearWeights>& weights, const LinearOptions& options);

  DType in;
  DType out;
  MRange m;
  std::int64_t n = 0;
  std::int64_t k = 0;
  linear::Store store;
  std::vector<Step> steps;
};

}  // namespace blockjit
