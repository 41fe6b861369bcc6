// experts_peer.py describes the messages.

#include <array>

#include "tools/peers/experts_peer.hpp"
#include "tools/peers/peer_process.hpp"

namespace blockjit::peers {
namespace {

class ProcessExperts final : public ExpertsPeer {
 public:
  explicit ProcessExperts(std::unique_ptr<PeerProcess> process) : process_(std::move(process)) {}

  [[nodiscard]] std::string name() const override { return process_->name(); }
  [[nodiscard]] bool is_exact() const override { return true; }

  measure::Timer bind(const Matrix& in, measure::RandomRouter& router, const Matrix& out) override {
    return [&process = *process_, in, out, &router](std::int64_t calls) {
      return process.take_turn([&] {
        const std::array sizes{in.rows, calls};
        process.send(std::as_bytes(std::span(sizes)));
        process.send(std::as_bytes(in.values));
        process.send(router.weights());
        for (std::int64_t call = 0; call < calls; ++call) {
          router.next();
          process.send(router.ids());
        }
        const double seconds = process.receive_number();
        process.receive(std::as_writable_bytes(out.values));
        return seconds;
      });
    };
  }

 private:
  std::unique_ptr<PeerProcess> process_;
};

}  // namespace

void add_process_experts(ExpertsPeers& peers, const std::string& name,
                         std::vector<std::string> command, const ExpertsWeights& weights) {
  const ExpertsSpec& spec = weights.spec;
  for (const std::int64_t size : {spec.count, spec.top_k, spec.hidden, spec.inner})
    command.push_back(std::to_string(size));
  auto process = std::make_unique<PeerProcess>(name, std::move(command));
  if (process->load({weights.gate_up, weights.down}))
    peers.push_back(std::make_unique<ProcessExperts>(std::move(process)));
}

}  // namespace blockjit::peers
