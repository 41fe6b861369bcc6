#pragma once

#include <cstdint>

#include <blockjit/export.hpp>

namespace blockjit {

/// Derive from this to run CPU calls on your own thread pool. You own the executor, and the library
/// uses it only during a call that you pass it to. If several calls share one, they may enter it at
/// the same time.
class BLOCKJIT_API Executor {
 public:
  /// A reference to the work, which is cheap to copy and valid until `parallel_for` returns.
  /// Calling it never throws, allocates or blocks. It needs up to 64 KiB of stack.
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

  /// How many tasks `parallel_for` runs at once. With more threads, a call divides its work more
  /// finely, but its results have the same bits. The default is the machine's number of hardware
  /// threads.
  [[nodiscard]] virtual int threads() const;

  /// An executor that runs everything on the calling thread. Any number of threads may use it at
  /// once.
  static Executor& this_thread();
};

}  // namespace blockjit
