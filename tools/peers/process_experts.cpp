// A peer in a process of its own, which times itself. experts_peer.py describes the messages.

#include <fmt/format.h>
#include <omp.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <stdexcept>
#include <system_error>

#include "tools/peers/experts_peer.hpp"

namespace blockjit::peers {
namespace {

std::span<const std::byte> bytes_in(const TensorView& dense) {
  std::int64_t count = 1;
  for (const std::int64_t extent : dense.shape()) count *= extent;
  return {static_cast<const std::byte*>(dense.data()),
          static_cast<std::size_t>(bytes_of(dense.dtype(), count))};
}

class ProcessExperts final : public ExpertsPeer {
 public:
  ProcessExperts(std::string name, std::vector<std::string> command) : name_(std::move(name)) {
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
      throw std::system_error(errno, std::generic_category(), "socketpair");
    socket_ = ends[0];
    std::vector<char*> words(command.size() + 1);
    std::ranges::transform(command, words.begin(), [](std::string& word) { return word.data(); });
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
    const int error = posix_spawn(&process_, words[0], &actions, nullptr, words.data(), environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    if (error != 0) throw std::system_error(error, std::generic_category(), command[0]);
  }
  ProcessExperts(const ProcessExperts&) = delete;
  ProcessExperts& operator=(const ProcessExperts&) = delete;
  ~ProcessExperts() override {
    kill(process_, SIGKILL);
    waitpid(process_, nullptr, 0);
    close(socket_);
  }

  /// False if the peer cannot run this layer.
  bool load(const ExpertsWeights& weights) {
    if (receive_number() == 0) return false;
    for (const Operand& stack : {weights.gate_up, weights.down}) {
      send(bytes_in(stack.values()));
      send(bytes_in(stack.scales()));
    }
    receive_number();
    stop();
    return true;
  }

  [[nodiscard]] std::string name() const override { return name_; }
  [[nodiscard]] bool is_exact() const override { return true; }

  // Idle threads spin, in both processes, so only one of the two has any running at a time.
  measure::Timer bind(const Matrix& in, measure::RandomRouter& router, const Matrix& out) override {
    return [this, in, out, &router](std::int64_t calls) {
      omp_pause_resource_all(omp_pause_hard);
      kill(process_, SIGCONT);
      const std::array sizes{in.rows, calls};
      send(std::as_bytes(std::span(sizes)));
      send(std::as_bytes(in.values));
      send(bytes_in(router.weights()));
      for (std::int64_t call = 0; call < calls; ++call) {
        router.next();
        send(bytes_in(router.ids()));
      }
      const double seconds = receive_number();
      receive(std::as_writable_bytes(out.values));
      stop();
      restart_threads();
      return seconds;
    };
  }

 private:
  void stop() const {
    kill(process_, SIGSTOP);
    waitpid(process_, nullptr, WUNTRACED);
  }

  /// Keeps the threads busy until the system has spread them over the cores again.
  static void restart_threads() {
    const double end = omp_get_wtime() + 0.02;
#pragma omp parallel default(none) shared(end)
    while (omp_get_wtime() < end) {
    }
  }

  void send(std::span<const std::byte> bytes) const {
    while (!bytes.empty())
      bytes = bytes.subspan(moved(::send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL)));
  }

  void receive(std::span<std::byte> bytes) const {
    while (!bytes.empty()) bytes = bytes.subspan(moved(read(socket_, bytes.data(), bytes.size())));
  }

  double receive_number() const {  // NOLINT(modernize-use-nodiscard): it also waits.
    double number = 0;
    receive(std::as_writable_bytes(std::span(&number, 1)));
    return number;
  }

  [[nodiscard]] std::size_t moved(ssize_t bytes) const {
    if (bytes <= 0) throw std::runtime_error(fmt::format("{} has ended early", name_));
    return bytes;
  }

  std::string name_;
  pid_t process_ = 0;
  int socket_ = -1;
};

}  // namespace

void add_process_experts(ExpertsPeers& peers, const std::string& name,
                         std::vector<std::string> command, const ExpertsWeights& weights) {
  const ExpertsSpec& spec = weights.spec;
  for (const std::int64_t size : {spec.count, spec.top_k, spec.hidden, spec.inner})
    command.push_back(std::to_string(size));
  auto peer = std::make_unique<ProcessExperts>(name, std::move(command));
  if (peer->load(weights)) peers.push_back(std::move(peer));
}

}  // namespace blockjit::peers
