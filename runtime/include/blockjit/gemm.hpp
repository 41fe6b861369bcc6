#pragma once

#include <blockjit/executor.hpp>
#include <blockjit/export.hpp>
#include <blockjit/kernel.hpp>
#include <blockjit/operand.hpp>
#include <blockjit/spec.hpp>
#include <blockjit/tensor_view.hpp>

namespace blockjit {

/// The arguments of a `GemmKernel`. M comes from the shapes, and must be in the spec's range. A
/// call with M = 0 does nothing.
///
/// If the spec has `groups`, then the weights, their scales and the bias gain a leading dimension
/// of that size, and `alpha` is [], [groups] or [groups,n].
///
/// If the spec has a gate, then `out` is [M,n/2]. `alpha` may then also be [2] or [groups,2], with
/// one factor for gate and one for up.
struct GemmArgs {
  /// The activations: [M,k], with their scales if they are quantized.
  Operand a{};
  /// The weights: [n,k] or packed, with their scales if they are quantized.
  Operand b{};
  /// The result: [M,n]. It must not overlap any other argument, but may interleave with one, as two
  /// ranges of a matrix's columns do.
  TensorView out{};
  /// [n]. Pass it if and only if the spec has a bias.
  TensorView bias{};
  /// An optional f32 factor on the product: [], [1] or [n]. For NVFP4, pass the product of the
  /// operands' decode scales.
  TensorView alpha{};
  /// Scratch memory of `Kernel::workspace_bytes`. If you leave it out, a CPU call uses a buffer
  /// that the calling thread keeps, and a GPU call that needs scratch memory is an error.
  Workspace workspace{};
  /// For the CPU: the threads to run on. By default, a call uses OpenMP.
  Executor* executor = nullptr;
  /// For a GPU: a `cudaStream_t` or a `CUstream`. Null is the legacy default stream.
  void* stream = nullptr;

  /// Needed with `groups`: each group's first row, as [groups] in int32 or int64. Group g
  /// multiplies `group_counts[g]` rows of `a` by matrix g, and writes the same rows of `out`.
  ///
  /// Groups may be empty and in any order, but no two may share a row. Rows that are in no group
  /// are not written. A group that goes outside the tensors is an error on the CPU, and is clipped
  /// to them on a GPU.
  TensorView group_starts{};
  /// Needed with `groups`: each group's number of rows, as [groups] in int32 or int64.
  TensorView group_counts{};

  /// Needed with `quantized_out`: where the output's scales go. Its codes go to `out`.
  TensorView out_scales{};
  /// Needed for an NVFP4 output: its f32 encode scale, as [] or [groups].
  TensorView out_encode_scale{};
};

/// A compiled `GemmSpec`, from `Runtime::compile`. Calls that run at the same time each need their
/// own output and workspace.
class BLOCKJIT_API GemmKernel : public Kernel {
 public:
  /// Runs the kernel. Throws `invalid_argument`, and writes nothing, if an argument is wrong.
  void operator()(const GemmArgs& args) const;
  /// The spec that the kernel was compiled from.
  [[nodiscard]] const GemmSpec& spec() const;
};

}  // namespace blockjit
