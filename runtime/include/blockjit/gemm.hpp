#pragma once

#include <blockjit/executor.hpp>
#include <blockjit/export.hpp>
#include <blockjit/kernel.hpp>
#include <blockjit/operand.hpp>
#include <blockjit/spec.hpp>
#include <blockjit/tensor_view.hpp>

namespace blockjit {

struct GemmArgs {
  Operand a{};         ///< [M,k]
  Operand b{};         ///< [n,k]
  TensorView out{};    ///< [M,n]. It must not overlap any other argument.
  TensorView bias{};   ///< [n], if the spec has a bias.
  TensorView alpha{};  ///< Optional f32: [], [1] or [n].
  /// For one call at a time. Without it, the CPU uses an arena of the calling thread, and on a GPU
  /// a call that needs one is an error.
  Workspace workspace{};
  /// For the CPU. Without it, a call uses OpenMP.
  Executor* executor = nullptr;
  /// For a GPU: a `cudaStream_t` or a `CUstream`. Null is the legacy default stream.
  void* stream = nullptr;
};

/// From `Runtime::compile`. Calls that overlap need an output and a workspace each.
class BLOCKJIT_API GemmKernel : public Kernel {
 public:
  void operator()(const GemmArgs& args) const;
  [[nodiscard]] const GemmSpec& spec() const;
};

}  // namespace blockjit
