#include <blockjit/executor.hpp>

namespace blockjit {
namespace {

class SerialExecutor final : public Executor {
 public:
  void parallel_for(std::int64_t count, Task task) override {
    for (std::int64_t index = 0; index < count; ++index) task(index);
  }
};

}  // namespace

Executor& Executor::this_thread() {
  static SerialExecutor serial;
  return serial;
}

}  // namespace blockjit
