#pragma once

#include <optional>

#include <blockjit/executor.hpp>

namespace blockjit {

/// The default executor. It shares the host's OpenMP threads, such as PyTorch's.
class OpenMpExecutor final : public Executor {
 public:
  explicit OpenMpExecutor(std::optional<int> threads) : threads_(threads) {}

  /// 1 inside a parallel region of any size, and in a forked child, where libgomp would hang.
  [[nodiscard]] int threads() const override;

  void parallel_for(std::int64_t count, Task task) override;

 private:
  std::optional<int> threads_;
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
