#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include <blockjit/executor.hpp>
#include <blockjit/kernel.hpp>

#include "runtime/cpu/arena.hpp"

namespace blockjit {

/// Fails if a call has an executor for a GPU, or a stream for the CPU.
void check_queue(std::string_view op, Device device, const Executor* executor, const void* stream);

/// A call's scratch memory: the caller's once it is checked, or else the thread's arena.
class CallWorkspace {
 public:
  struct Need {
    std::string_view op;
    Device device;
    std::int64_t m = 0;
    std::size_t bytes = 0;  ///< With room to align them.
  };

  CallWorkspace(const Workspace& given, const Need& need);

  /// It starts on a multiple of `kScratchAlignment`.
  [[nodiscard]] const Workspace& aligned() const { return workspace_; }

 private:
  std::optional<ArenaLease> arena_;
  Workspace workspace_;
};

}  // namespace blockjit
