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

/// Scratch memory for a call. You own it, and it may serve only one call at a time. It must be on
/// the kernel's device, and may have any contents and any alignment.
struct Workspace {
  void* data = nullptr;
  std::size_t bytes = 0;
  Device device = Device::cpu();
};

/// The base of every handle that `Runtime::compile` returns. A handle is cheap to copy and has no
/// mutable state, so many threads may call it at once. It keeps its code alive, and may outlive its
/// `Runtime`.
///
/// A call checks every argument before it runs. It never compiles, loads code or uses the disk. On
/// a GPU it only queues work on its stream, and never allocates or waits, so a CUDA graph can
/// capture it. A default-constructed handle is empty, and using it is an error.
class BLOCKJIT_API Kernel {
 public:
  /// The size of a workspace that is enough for every M up to `max_m`, with any executor. On a GPU
  /// it is never 0, because `cuMemAlloc` would refuse that.
  [[nodiscard]] std::size_t workspace_bytes(std::int64_t max_m) const;

  /// The name of the variant that a call with `m` rows runs. The name lives as long as the handle.
  /// For a grouped GEMM and for `experts`, `m` counts the rows of one group. On a GPU, a call whose
  /// tensors are not aligned runs a slower variant instead.
  ///
  /// Packed and unpacked weights are tuned separately, so `in_place` says which you mean: true for
  /// unpacked. If you leave it out, the answer is for packed weights, unless only unpacked ones
  /// have a tuned variant.
  [[nodiscard]] const std::string& variant(std::int64_t m, std::optional<bool> in_place = {}) const;

  /// The device that the kernel runs on.
  [[nodiscard]] Device device() const;
  /// The instruction set that the kernel was compiled for.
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
