#pragma once

#include <chrono>
#include <optional>

#include <blockjit/executor.hpp>

namespace blockjit {

/// The default executor. It shares the host's OpenMP threads, such as PyTorch's.
class OpenMpExecutor final : public Executor {
 public:
  /// Thread i of n starts on the i-th of n equal runs of tasks: its *share*.
  enum class Shares {
    flexible,  ///< It then helps the others. On a busy machine, the caller may work alone.
    fixed,     ///< It runs just that, so the memory that it touches first is on its NUMA node.
  };

  explicit OpenMpExecutor(std::optional<int> threads, Shares shares = Shares::flexible)
      : threads_(threads), shares_(shares) {}

  /// 1 inside a parallel region of any size, and in a forked child, where libgomp would hang.
  [[nodiscard]] int threads() const override;

  void parallel_for(std::int64_t count, Task task) override;

  /// How long the calling thread has worked alone so far, because its team was stalling.
  static std::chrono::steady_clock::duration time_alone();

 private:
  std::optional<int> threads_;
  Shares shares_;
};

/// `parallel_for` over a callable, which must not throw.
template <typename Body>
void for_each_index(Executor& executor, std::int64_t count, const Body& body) {
  const auto call = [](const void* context, std::int64_t index) {
    (*static_cast<const Body*>(context))(index);
  };
  executor.parallel_for(count, {call, &body});
}

}  // namespace blockjit
