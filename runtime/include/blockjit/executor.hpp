#pragma once

#include <cstdint>

#include <blockjit/export.hpp>

namespace blockjit {

/// A host's own parallel-for, to run a CPU call on the host's threads. The host owns it, and it is
/// used only during the call that is given it. Calls that share one may enter it at once.
class BLOCKJIT_API Executor {
 public:
  /// A cheap reference to work, valid until `parallel_for` returns. Calling it never throws,
  /// allocates or blocks, and needs up to 64 KiB of stack.
  class Task {
   public:
    using Function = void (*)(const void* context, std::int64_t index);

    Task(Function function, const void* context) : function_(function), context_(context) {}
    void operator()(std::int64_t index) const { function_(context_, index); }

   private:
    Function function_;
    const void* context_;
  };

  Executor() = default;
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;
  virtual ~Executor() = default;

  /// Calls `task(i)` once for each i in [0, count), on any threads and in any order, and returns
  /// when all have finished. It is fastest if each thread takes runs of consecutive indices.
  virtual void parallel_for(std::int64_t count, Task task) = 0;

  /// How many tasks `parallel_for` runs at once. A call cuts its work finer for more, and gives the
  /// same bits whatever this says. By default it is the machine's number of hardware threads.
  [[nodiscard]] virtual int threads() const;

  /// Runs everything on the calling thread. Any number of threads may use it at once.
  static Executor& this_thread();
};

}  // namespace blockjit
