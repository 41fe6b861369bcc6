#pragma once

#include <set>

#include "tools/peers/experts_peer.hpp"
#include "tools/peers/experts_report.hpp"

namespace blockjit::peers {

/// One format and shape of experts, as each contender stores them. There is one copy of each, since
/// a layer is many times the size of the cache.
class ExpertsLayer {
 public:
  ExpertsLayer(Runtime& runtime, const ExpertsSpec& spec, const Instructions& held, int threads);

  [[nodiscard]] const ExpertsWeights& weights() const { return weights_; }
  [[nodiscard]] ExpertsPeers& peers() { return peers_; }

  ExpertsRow compare(std::int64_t m, measure::Roofline& roofline, const measure::Rounds& rounds);

 private:
  /// One of the two GEMMs of every expert, as dense GEMMs.
  struct DenseGemms {
    DenseGemms(Runtime& runtime, const GemmSpec& spec, const Operand& stack);

    GemmKernel kernel;
    std::size_t packed_bytes;
    Mapping memory;
    std::vector<Operand> weights;
  };

  void check(ExpertsArgs args, std::int64_t m);
  /// The layer with int8 activations, quantizing included.
  measure::Work int8_layer(ExpertsArgs args, measure::RandomRouter& router);
  /// The same bytes and multiplies as the layer's, without the sorting, the gate and the sum.
  measure::Work dense_gemms(const ExpertsArgs& args, measure::RandomRouter& router);

  measure::Setting setting_;
  measure::StackWeights gate_up_;
  measure::StackWeights down_;
  ExpertsWeights weights_;
  ExpertsKernel kernel_;
  /// Null if int8 is not timed.
  std::unique_ptr<std::pair<QuantizeKernel, ExpertsKernel>> with_int8_;
  std::array<DenseGemms, 2> dense_;
  ExpertsPeers peers_;
  std::set<const ExpertsPeer*> hopeless_;
  bool is_checked_ = false;
};

}  // namespace blockjit::peers
