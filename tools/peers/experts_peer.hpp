#pragma once

#include <memory>
#include <string>
#include <vector>

#include <blockjit/runtime.hpp>

#include "runtime/ops/experts/problem.hpp"
#include "tools/peers/peer.hpp"

namespace blockjit::peers {

/// A layer of experts with a SiLU gate, bf16 activations and no biases.
struct ExpertsWeights {
  ExpertsSpec spec;
  Operand gate_up;
  Operand down;
};

/// One matrix of a dense, row-major stack.
inline Operand matrix_of(const Operand& stack, std::int64_t index) {
  const auto part = [index](const TensorView& view) {
    const Dims& shape = view.shape();
    const std::int64_t offset = bytes_of(view.dtype(), index * shape[1] * shape[2]);
    return TensorView(static_cast<const std::byte*>(view.data()) + offset, view.dtype(),
                      {shape[1], shape[2]});
  };
  return {part(stack.values()), part(stack.scales())};
}

/// Another library's way to run a layer of experts.
class ExpertsPeer {
 public:
  ExpertsPeer() = default;
  ExpertsPeer(const ExpertsPeer&) = delete;
  ExpertsPeer& operator=(const ExpertsPeer&) = delete;
  virtual ~ExpertsPeer() = default;

  [[nodiscard]] virtual std::string name() const = 0;
  /// Whether it multiplies the activations as they are, and does not round them to int8.
  [[nodiscard]] virtual bool is_exact() const = 0;
  /// Each call takes the router's next choice. The timer is valid until the next `bind`.
  virtual measure::Timer bind(const Matrix& in, measure::RandomRouter& router,
                              const Matrix& out) = 0;
};

using ExpertsPeers = std::vector<std::unique_ptr<ExpertsPeer>>;

/// `mul_mat_id` in Q8_0 for FP8 weights, and otherwise in each layout that ggml has for the format.
void add_ggml_experts(ExpertsPeers& peers, Runtime& runtime, const ExpertsWeights& weights,
                      int threads);

/// Starts `command`, which must speak as experts_peer.py does. It is left out if it says that it
/// cannot run this layer.
void add_process_experts(ExpertsPeers& peers, const std::string& name,
                         std::vector<std::string> command, const ExpertsWeights& weights);

}  // namespace blockjit::peers
