#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <blockjit/runtime.hpp>

#include "runtime/ops/gemm/problem.hpp"
#include "tools/peers/owned_matrix.hpp"
#include "tools/peers/report.hpp"

namespace blockjit::peers {

/// One format and shape of weights, as each contender stores them.
class Layer {
 public:
  /// `spec` has bf16 activations.
  Layer(Runtime& runtime, const GemmSpec& spec, int threads);

  [[nodiscard]] std::vector<std::string> peer_names() const;
  Row compare(std::int64_t m, measure::Roofline& roofline, const measure::Rounds& rounds);

 private:
  [[nodiscard]] const GemmSpec& spec() const { return kernels_[0].spec(); }
  [[nodiscard]] Outcome outcome(const measure::Comparison& result, std::size_t in_place,
                                const measure::Cost& cost) const;

  std::array<GemmKernel, 2> kernels_;
  std::optional<QuantizeKernel> quantizer_;  ///< FP4's is part of the time.
  measure::LayerWeights weights_;
  std::unique_ptr<OwnedMatrix> dequantized_;  ///< For the peers that lack our format.
  std::vector<std::unique_ptr<Peer>> peers_;
  double packed_memory_;
};

}  // namespace blockjit::peers
