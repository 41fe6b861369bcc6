#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>

#include <blockjit/executor.hpp>
#include <blockjit/export.hpp>
#include <blockjit/packed_weights.hpp>
#include <blockjit/spec.hpp>
#include <blockjit/target.hpp>
#include <blockjit/tensor_view.hpp>

namespace blockjit {

/// A matrix and, if it is quantized, its scales. Like a view, it owns nothing.
class Operand {
 public:
  Operand() = default;
  Operand(const TensorView& values, const TensorView& scales = {})
      : values_(values), scales_(scales) {}
  Operand(const PackedWeights& packed, const TensorView& scales)
      : packed_(packed.bytes()), scales_(scales) {}

  [[nodiscard]] const TensorView& values() const { return values_; }
  [[nodiscard]] const std::optional<std::span<const std::byte>>& packed() const { return packed_; }
  [[nodiscard]] const TensorView& scales() const { return scales_; }

 private:
  TensorView values_;
  std::optional<std::span<const std::byte>> packed_;
  TensorView scales_;
};

/// Scratch memory on the kernel's device, with any contents and any alignment.
struct Workspace {
  void* data = nullptr;
  std::size_t bytes = 0;
};

struct GemmArgs {
  Operand a{};         ///< [M,k]
  Operand b{};         ///< [n,k]
  TensorView out{};    ///< [M,n]. It must not overlap any other argument.
  TensorView bias{};   ///< [n], if the spec has a bias.
  TensorView alpha{};  ///< Optional f32: [], [1] or [n].
  /// For one call at a time. Without it, the CPU uses an arena of the calling thread.
  Workspace workspace{};
  /// Without it, the CPU uses OpenMP.
  Executor* executor = nullptr;
};

/// A loaded GEMM. It is cheap to copy, holds no mutable state and keeps its code alive, so it may
/// be called from many threads at once and may outlive its `Runtime`.
class BLOCKJIT_API GemmKernel {
 public:
  /// An empty handle, to be assigned to. Using it is an error.
  GemmKernel() = default;

  /// Checks every argument, then runs. It never compiles, loads or touches the disk.
  void operator()(const GemmArgs& args) const;

  /// The workspace that is enough for every M up to `max_m`, with any executor.
  [[nodiscard]] std::size_t workspace_bytes(std::int64_t max_m) const;

  /// The name of the variant that serves `m`.
  [[nodiscard]] const std::string& variant(std::int64_t m) const;

  [[nodiscard]] const GemmSpec& spec() const;
  [[nodiscard]] Target target() const;

 private:
  friend class Runtime;
  struct State;
  explicit GemmKernel(std::shared_ptr<const State> state) : state_(std::move(state)) {}
  [[nodiscard]] const State& state() const;

  std::shared_ptr<const State> state_;
};

}  // namespace blockjit
