#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include <blockjit/runtime.hpp>

#include "tools/measure/random_matrix.hpp"
#include "tools/measure/roofline.hpp"
#include "tools/measure/rotation.hpp"

namespace blockjit::measure {

enum class Weights { packed, in_place };

/// Random weights for a spec, in rotating copies.
class LayerWeights {
 public:
  LayerWeights(const Runtime& runtime, const GemmSpec& spec, Copies copies = Copies::many);

  /// Only FP8 has a packed form.
  [[nodiscard]] bool can_pack() const { return matrix_.format.element() == e4m3; }
  [[nodiscard]] Operand plain() const { return matrix_.view(plain_.copy(0)); }
  [[nodiscard]] std::size_t bytes() const { return matrix_.bytes(); }
  Operand next(Weights weights);

 private:
  RandomMatrix matrix_;
  Rotation plain_;
  std::optional<Rotation> packed_memory_;
  std::vector<PackedWeights> packed_;
  std::size_t packed_turn_ = 0;
};

/// Random activations and bias for one M, their output, and a sample of the right result.
class GemmProblem {
 public:
  GemmProblem(const GemmSpec& spec, std::int64_t m, LayerWeights& weights);

  /// Calls `kernel` with the next copy of the weights.
  void run(const GemmKernel& kernel, Weights weights);

  /// Runs once and returns the relative error. Throws if it is more than a right result can have.
  double check(const GemmKernel& kernel, Weights weights);

  /// The relative error of any output [m,n], from up to 16 of its rows and 256 of its columns.
  [[nodiscard]] double error_of(const TensorView& out) const;

  [[nodiscard]] const Operand& activations() const { return args_.a; }
  [[nodiscard]] Cost cost() const;

 private:
  GemmSpec spec_;
  std::int64_t m_;
  LayerWeights& weights_;
  Mapping activations_;
  Mapping bias_;
  Mapping out_;
  GemmArgs args_;
  std::vector<std::int64_t> rows_;
  std::vector<std::int64_t> cols_;
  std::vector<double> expected_;
};

}  // namespace blockjit::measure
