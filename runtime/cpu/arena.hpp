#pragma once

#include <cstddef>
#include <memory>

#include <blockjit/kernel.hpp>

#include "runtime/base/posix.hpp"

namespace blockjit {

/// Borrows the calling thread's scratch memory, which only grows and is freed with the thread.
///
/// The memory leaves the thread for the lease's life. So a second call on the same thread, which a
/// host's work-stealing executor may start while the first one waits, gets memory of its own.
class ArenaLease {
 public:
  explicit ArenaLease(std::size_t bytes);
  ArenaLease(const ArenaLease&) = delete;
  ArenaLease& operator=(const ArenaLease&) = delete;
  ~ArenaLease();

  [[nodiscard]] Workspace workspace() const {
    return {.data = memory_->bytes().data(), .bytes = memory_->bytes().size()};
  }

 private:
  std::unique_ptr<Mapping> memory_;
};

}  // namespace blockjit
