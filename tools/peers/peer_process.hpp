#pragma once

#include <sys/types.h>

#include <functional>
#include <span>
#include <string>
#include <vector>

#include <blockjit/operand.hpp>

namespace blockjit::peers {

/// A peer in a process of its own, which times itself. channel.py is the other end.
///
/// Idle threads spin, in both processes, so only one of the two has any running at a time.
class PeerProcess {
 public:
  PeerProcess(std::string name, std::vector<std::string> command);
  PeerProcess(const PeerProcess&) = delete;
  PeerProcess& operator=(const PeerProcess&) = delete;
  ~PeerProcess();

  [[nodiscard]] const std::string& name() const { return name_; }

  /// Gives it these dense weights, and stops it. False if it says that it cannot run this layer.
  [[nodiscard]] bool load(const std::vector<Operand>& weights) const;
  /// Lets it run in place of our threads during `exchange`, and returns what that returns.
  [[nodiscard]] double take_turn(const std::function<double()>& exchange) const;

  void send(std::span<const std::byte> bytes) const;
  void send(const TensorView& dense) const;
  void receive(std::span<std::byte> bytes) const;
  [[nodiscard]] double receive_number() const;

 private:
  void stop() const;
  [[nodiscard]] std::size_t moved(ssize_t bytes) const;

  std::string name_;
  pid_t process_ = 0;
  int socket_ = -1;
};

}  // namespace blockjit::peers
