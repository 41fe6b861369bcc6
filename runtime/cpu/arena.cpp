#include "runtime/cpu/arena.hpp"

#include <bit>

namespace blockjit {
namespace {

// A call can come from `atexit` or from a destructor, after the thread's own have run.
thread_local bool thread_has_ended = false;

struct IdleMemory {
  std::unique_ptr<Mapping> mapping;
  ~IdleMemory() { thread_has_ended = true; }
};
thread_local IdleMemory idle;

}  // namespace

ArenaLease::ArenaLease(std::size_t bytes) {
  if (!thread_has_ended) memory_ = std::move(idle.mapping);
  if (memory_ && memory_->bytes().size() >= bytes) return;
  memory_.reset();
  // Pages that are never touched cost nothing, and doubling makes growth rare.
  memory_ = std::make_unique<Mapping>(std::bit_ceil(bytes));
}

ArenaLease::~ArenaLease() {
  if (!thread_has_ended) idle.mapping = std::move(memory_);
}

}  // namespace blockjit
