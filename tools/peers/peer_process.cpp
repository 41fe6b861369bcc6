#include "tools/peers/peer_process.hpp"

#include <fmt/format.h>
#include <omp.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <stdexcept>
#include <system_error>

#include "codegen/sizes.hpp"

namespace blockjit::peers {
namespace {

/// Keeps the threads busy until the system has spread them over the cores again.
void restart_threads() {
  const double end = omp_get_wtime() + 0.02;
#pragma omp parallel default(none) shared(end)
  while (omp_get_wtime() < end) {
  }
}

}  // namespace

PeerProcess::PeerProcess(std::string name, std::vector<std::string> command)
    : name_(std::move(name)) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    throw std::system_error(errno, std::generic_category(), "socketpair");
  socket_ = ends[0];
  // Its weights get huge pages, as those in our process do. Its outputs reuse freed memory, and so
  // take no page faults.
  command.insert(command.begin(), {"env",
                                   "GLIBC_TUNABLES=glibc.malloc.hugetlb=1:glibc.malloc.mmap_max=0:"
                                   "glibc.malloc.trim_threshold=0x400000000"});
  std::vector<char*> words(command.size() + 1);
  std::ranges::transform(command, words.begin(), [](std::string& word) { return word.data(); });
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
  const int error = posix_spawnp(&process_, words[0], &actions, nullptr, words.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  if (error != 0) throw std::system_error(error, std::generic_category(), name_);
}

PeerProcess::~PeerProcess() {
  kill(process_, SIGKILL);
  waitpid(process_, nullptr, 0);
  close(socket_);
}

bool PeerProcess::load(const std::vector<Operand>& weights) const {
  if (receive_number() == 0) return false;
  for (const Operand& operand : weights) {
    send(operand.values());
    if (operand.scales()) send(operand.scales());
  }
  const bool is_loaded = receive_number() != 0;
  stop();
  return is_loaded;
}

double PeerProcess::take_turn(const std::function<double()>& exchange) const {
  omp_pause_resource_all(omp_pause_hard);
  kill(process_, SIGCONT);
  const double result = exchange();
  stop();
  restart_threads();
  return result;
}

void PeerProcess::send(std::span<const std::byte> bytes) const {
  while (!bytes.empty())
    bytes = bytes.subspan(moved(::send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL)));
}

void PeerProcess::send(const TensorView& dense) const {
  std::int64_t count = 1;
  for (const std::int64_t extent : dense.shape()) count *= extent;
  send(std::span(static_cast<const std::byte*>(dense.data()), bytes_of(dense.dtype(), count)));
}

void PeerProcess::receive(std::span<std::byte> bytes) const {
  while (!bytes.empty()) bytes = bytes.subspan(moved(read(socket_, bytes.data(), bytes.size())));
}

double PeerProcess::receive_number() const {
  double number = 0;
  receive(std::as_writable_bytes(std::span(&number, 1)));
  return number;
}

void PeerProcess::stop() const {
  kill(process_, SIGSTOP);
  waitpid(process_, nullptr, WUNTRACED);
}

std::size_t PeerProcess::moved(ssize_t bytes) const {
  if (bytes <= 0) throw std::runtime_error(fmt::format("{} has ended early", name_));
  return bytes;
}

}  // namespace blockjit::peers
