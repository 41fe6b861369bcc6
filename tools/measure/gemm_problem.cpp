#include "tools/measure/gemm_problem.hpp"

#include <fmt/format.h>

#include <cmath>
#include <stdexcept>

#include "runtime/reference/gemm.hpp"

namespace blockjit::measure {
namespace {

RandomMatrix activations_of(const GemmSpec& spec, std::int64_t m) {
  return {.format = spec.a, .rows = m, .cols = spec.k};
}

RandomMatrix bias_of(const GemmSpec& spec) {
  return {.format = spec.bias.value_or(f32), .rows = 1, .cols = spec.n};
}

}  // namespace

LayerWeights::LayerWeights(const Runtime& runtime, const GemmSpec& spec, Copies copies)
    : matrix_{.format = spec.b, .rows = spec.n, .cols = spec.k}, plain_(matrix_.bytes(), copies) {
  matrix_.fill(plain_.copy(0), 1 / std::sqrt(spec.k), 1);
  plain_.replicate();
  if (!can_pack()) return;
  const Rotation& memory = packed_memory_.emplace(runtime.packed_bytes(plain().values()), copies);
  for (std::int64_t i = 0; i < memory.copies(); ++i) {
    packed_.push_back(runtime.pack(plain().values(), Device::cpu(), {.memory = memory.copy(i)}));
  }
}

Operand LayerWeights::next(Weights weights) {
  const Operand plain = matrix_.view(plain_.copy(plain_.next()));
  if (weights == Weights::in_place) return plain;
  packed_turn_ = (packed_turn_ + 1) % packed_.size();
  return {packed_[packed_turn_], plain.scales()};
}

GemmProblem::GemmProblem(const GemmSpec& spec, std::int64_t m, LayerWeights& weights)
    : spec_(spec),
      m_(m),
      weights_(weights),
      activations_(activations_of(spec, m).bytes()),
      bias_(bias_of(spec).bytes()),
      out_(m * spec.n * byte_size(spec.out)),
      rows_(reference::sample(m, 16)),
      cols_(reference::sample(spec.n, 256)) {
  activations_of(spec, m).fill(activations_.bytes(), 1, 2);
  args_.a = activations_of(spec, m).view(activations_.bytes());
  args_.b = weights.plain();
  args_.out = TensorView(out_.bytes().data(), spec.out, {m, spec.n});
  if (spec.bias) {
    bias_of(spec).fill(bias_.bytes(), 1, 3);
    args_.bias = TensorView(bias_.bytes().data(), *spec.bias, {spec.n});
  }
  expected_ = reference::gemm(spec, args_, rows_, cols_);
}

void GemmProblem::run(const GemmKernel& kernel, Weights weights) {
  args_.b = weights_.next(weights);
  kernel(args_);
}

double GemmProblem::check(const GemmKernel& kernel, Weights weights) {
  std::ranges::fill(out_.bytes(), std::byte{0xFF});  // NaN, so that no earlier result can pass.
  run(kernel, weights);
  const double error = error_of(args_.out);
  if (error <= reference::tolerance(spec_.out)) return error;
  throw std::runtime_error(fmt::format(
      "variant {} of '{}' is wrong at M={}: its relative error is {:.2e}, over {:.2e}",
      kernel.variant(m_), to_string(spec_), m_, error, reference::tolerance(spec_.out)));
}

double GemmProblem::error_of(const TensorView& out) const {
  return reference::relative_error(reference::read(out, rows_, cols_), expected_);
}

Cost GemmProblem::cost() const {
  const std::size_t bytes = weights_.bytes() + activations_.bytes().size() + out_.bytes().size();
  return {.bytes = static_cast<double>(bytes),
          .flops = 2.0 * static_cast<double>(m_) * static_cast<double>(spec_.n * spec_.k)};
}

}  // namespace blockjit::measure
