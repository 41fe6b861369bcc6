#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include <blockjit/device.hpp>
#include <blockjit/export.hpp>
#include <blockjit/target.hpp>

namespace blockjit {

/// Scratch memory on the kernel's device, with any contents and any alignment. The caller owns it,
/// and it serves one call at a time.
struct Workspace {
  void* data = nullptr;
  std::size_t bytes = 0;
  Device device = Device::cpu();
};

/// What the handles of all ops share. A handle is cheap to copy and holds no mutable state, so it
/// may be called from many threads at once. It keeps its code alive, and may outlive its `Runtime`.
///
/// A call checks every argument, then runs. It never compiles, loads or touches the disk. On a GPU
/// it only queues work on its stream: it never allocates or waits, so a graph can capture it. A
/// default-constructed handle is empty, and using it is an error.
class BLOCKJIT_API Kernel {
 public:
  /// The workspace that is enough for every M up to `max_m`, with any executor. On a GPU it is
  /// never 0, which `cuMemAlloc` would refuse.
  [[nodiscard]] std::size_t workspace_bytes(std::int64_t max_m) const;

  /// The name of the variant that serves `m`. On a GPU, views that are not aligned get a slower
  /// one. For a grouped GEMM and for `experts`, `m` here is the rows of one group. The name lives
  /// as long as the handle.
  ///
  /// Packed weights and those read `in_place` are tuned apart. Without that argument, this names
  /// the variant for packed ones, unless only the others have a tuned one.
  [[nodiscard]] const std::string& variant(std::int64_t m, std::optional<bool> in_place = {}) const;

  [[nodiscard]] Device device() const;
  [[nodiscard]] Target target() const;

  /// Internal, and defined in no public header.
  struct State;

 protected:
  [[nodiscard]] const State& state() const;

 private:
  friend class Runtime;
  std::shared_ptr<const State> state_;
};

}  // namespace blockjit
