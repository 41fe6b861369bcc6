// gemm_peer.py describes the messages.

#include <array>

#include "runtime/measure/rotation.hpp"
#include "tools/peers/peer.hpp"
#include "tools/peers/peer_process.hpp"

namespace blockjit::peers {
namespace {

class ProcessPeer final : public Peer {
 public:
  explicit ProcessPeer(std::unique_ptr<PeerProcess> process) : process_(std::move(process)) {}

  [[nodiscard]] std::string name() const override { return process_->name(); }
  /// It may round the dequantized weights to bf16, and then the output.
  [[nodiscard]] double tolerance() const override { return 6e-3; }

  measure::Timer bind(const Matrix& a, const Matrix& out) override {
    return [&process = *process_, a, out, is_first = true](std::int64_t calls) mutable {
      const bool has_data = std::exchange(is_first, false);
      return process.take_turn([&] {
        const std::array sizes{has_data ? a.rows : 0, calls};
        process.send(std::as_bytes(std::span(sizes)));
        if (has_data) process.send(std::as_bytes(a.values));
        const double seconds = process.receive_number();
        if (has_data) process.receive(std::as_writable_bytes(out.values));
        return seconds;
      });
    };
  }

 private:
  std::unique_ptr<PeerProcess> process_;
};

}  // namespace

std::unique_ptr<Peer> make_process_peer(const std::string& name, std::vector<std::string> command,
                                        const Operand& weights) {
  for (const std::int64_t size : weights.values().shape()) command.push_back(std::to_string(size));
  command.push_back(std::to_string(measure::rotation_bytes()));
  auto process = std::make_unique<PeerProcess>(name, std::move(command));
  if (!process->load({weights})) return nullptr;
  return std::make_unique<ProcessPeer>(std::move(process));
}

}  // namespace blockjit::peers
