#include "runtime/cpu/arena.hpp"

#include <bit>

namespace blockjit {
namespace {

thread_local std::unique_ptr<Mapping> idle_memory;

}  // namespace

ArenaLease::ArenaLease(std::size_t bytes) : memory_(std::move(idle_memory)) {
  if (memory_ && memory_->bytes().size() >= bytes) return;
  memory_.reset();
  // Pages that are never touched cost nothing, and doubling makes growth rare.
  memory_ = std::make_unique<Mapping>(std::bit_ceil(bytes));
}

ArenaLease::~ArenaLease() { idle_memory = std::move(memory_); }

}  // namespace blockjit
