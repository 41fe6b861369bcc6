#pragma once

#include <memory>
#include <optional>
#include <set>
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
  Layer(Runtime& runtime, const GemmSpec& spec, const Instructions& held, int threads);

  [[nodiscard]] Operand weights() const { return weights_.plain(); }
  /// Null adds nothing.
  void add(std::unique_ptr<Peer> peer);

  Row compare(std::int64_t m, measure::Roofline& roofline, const measure::Rounds& rounds);

 private:
  /// One of our ways to run it.
  struct Mode {
    std::string name;
    Format activations;
    bool quantizes = false;  ///< Whether that is part of its time.
  };

  [[nodiscard]] std::vector<Mode> modes() const;
  GemmKernel kernel_for(const Mode& mode, std::int64_t m);
  /// Checks each peer, and lists it in the row. Returns those that are worth timing further.
  std::vector<std::pair<std::size_t, measure::Timer>> enter_peers(
      Row& row, const Matrix& a, const Matrix& out, const measure::GemmBatch& problem);

  Runtime& runtime_;
  GemmSpec spec_;
  Instructions held_;
  measure::LayerWeights weights_;
  OwnedMatrix dequantized_;  ///< For the peers that lack our format.
  std::vector<std::unique_ptr<Peer>> peers_;
  std::set<const Peer*> hopeless_;
};

}  // namespace blockjit::peers
