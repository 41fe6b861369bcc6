#pragma once

#include <blockjit/executor.hpp>
#include <blockjit/export.hpp>
#include <blockjit/kernel.hpp>
#include <blockjit/operand.hpp>
#include <blockjit/spec.hpp>
#include <blockjit/tensor_view.hpp>

namespace blockjit {

/// The arguments of an `ExpertsKernel`. M is the number of tokens.
struct ExpertsArgs {
  /// The tokens: [M,hidden], with their scales if they are quantized.
  Operand in{};
  /// The experts that the router chose: [M,top_k] in int32 or int64. Use -1 for an expert on
  /// another rank, which adds nothing to the sum. Any other id outside the stack is an error on the
  /// CPU, and counts as -1 on a GPU.
  TensorView ids{};
  /// The router's weight for each of `ids`: [M,top_k] in f32.
  TensorView weights{};
  /// The first GEMM's weights: [count, 2 * inner, hidden]. They may be packed as one stack.
  Operand gate_up{};
  /// The second GEMM's weights: [count, hidden, inner]. They may be packed as one stack.
  Operand down{};
  /// The result: [M,hidden]. It must not overlap any other argument.
  TensorView out{};

  /// [count, 2 * inner]. Pass it if and only if the spec has a bias.
  TensorView gate_up_bias{};
  /// [count, hidden]. Pass it if and only if the spec has a bias.
  TensorView down_bias{};
  /// Optional f32 factors on the first product, such as NVFP4's decode scales: [], [count] or
  /// [count,2]. In a pair, the first is for gate and the second for up.
  TensorView gate_up_alpha{};
  /// Optional f32 factors on the second product: [] or [count].
  TensorView down_alpha{};
  /// Needed with `a=nvfp4`: the f32 encode scale that quantizes the gate's results, as [] or
  /// [count].
  TensorView inner_encode_scale{};

  /// Scratch memory, as in `GemmArgs::workspace`.
  Workspace workspace{};
  /// For the CPU: the threads to run on. By default, a call uses OpenMP.
  Executor* executor = nullptr;
  /// For a GPU: the `cudaStream_t` or `CUstream` to queue the call on.
  void* stream = nullptr;
};

/// A compiled `ExpertsSpec`, from `Runtime::compile`. Calls that run at the same time each need
/// their own output and workspace.
class BLOCKJIT_API ExpertsKernel : public Kernel {
 public:
  /// Runs the kernel. Throws `invalid_argument`, and writes nothing, if an argument is wrong.
  void operator()(const ExpertsArgs& args) const;
  /// The spec that the kernel was compiled from.
  [[nodiscard]] const ExpertsSpec& spec() const;
};

}  // namespace blockjit
