#include <thread>

#include <blockjit/executor.hpp>

namespace blockjit {
namespace {

class SerialExecutor final : public Executor {
 public:
  void parallel_for(std::int64_t count, Task task) override {
    for (std::int64_t index = 0; index < count; ++index) task(index);
  }
  [[nodiscard]] int threads() const override { return 1; }
};

}  // namespace

int Executor::threads() const {
  static const auto kThreads = static_cast<int>(std::thread::hardware_concurrency());
  return kThreads;
}

Executor& Executor::this_thread() {
  static SerialExecutor serial;
  return serial;
}

}  // namespace blockjit
