#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include <blockjit/executor.hpp>
#include <blockjit/export.hpp>
#include <blockjit/kernel.hpp>
#include <blockjit/runtime.hpp>
#include <blockjit/spec.hpp>
#include <blockjit/tensor_view.hpp>

namespace blockjit {

/// The indices from `begin` up to but not including `end`.
struct Slice {
  std::int64_t begin = 0;
  std::int64_t end = 0;
};

/// One layer's tensors, as a checkpoint stores them. Each may be on any device. The struct owns
/// none of their memory, unless it has an `owner`.
///
/// NVFP4 needs exactly one of `decode_scale` and `encode_scale`. To quantize its input, it also
/// needs exactly one of `input_decode_scale` and `input_encode_scale`. Each is one f32, of shape []
/// or [1].
struct LinearWeights {
  Format format{};
  /// The quantized elements: [n,k].
  TensorView codes{};
  /// The scales of their blocks, in the format's layout.
  TensorView scales{};
  TensorView bias{};  ///< Optional: [n], in f32, f16 or bf16.

  /// Only for NVFP4: the global scale that ModelOpt calls `weight_scale_2`. It is about the
  /// weights' largest magnitude over 2688.
  TensorView decode_scale{};
  /// Only for NVFP4: its reciprocal, which compressed-tensors calls `weight_global_scale`.
  TensorView encode_scale{};
  /// A checkpoint's `input_scale`. For NVFP4, it is the input's global scale. For FP8 it is
  /// optional, and every block of a quantized input then takes it as its scale.
  TensorView input_decode_scale{};
  /// Only for NVFP4: its reciprocal, which compressed-tensors calls `input_global_scale`.
  TensorView input_encode_scale{};

  /// For tensor parallelism: the outputs that this rank computes. Pass the tensors whole.
  std::optional<Slice> n{};
  /// For tensor parallelism: the inputs that this rank has. FP4 can be cut only between blocks.
  /// Only the slice that begins at 0 adds the bias, so the ranks' outputs sum to the layer's.
  std::optional<Slice> k{};

  /// Optional: the object that holds the tensors' memory. A layer that reads them in place keeps it
  /// alive.
  std::shared_ptr<const void> owner{};
};

/// How a `Linear` layer runs.
struct LinearOptions {
  /// The type of the input: f32, f16 or bf16.
  DType in = bf16;
  /// The type of the output. By default, the same as `in`.
  std::optional<DType> out{};
  /// Whether to quantize the input before the product. It gets the weights' format, but with blocks
  /// one row high.
  bool quantize_input = false;
  /// Whether to copy every tensor into the form that the device reads fastest. You may then free
  /// the originals.
  bool pack = false;
  /// The numbers of rows, M, that calls may have. By default, any.
  MRange m{};
  /// The threads that do the packing, which always runs on the CPU. By default, it uses OpenMP.
  Executor* executor = nullptr;
  /// Where the layer runs.
  Device device = Device::cpu();
  /// Whether to round the input to `int8_block` if the weights are FP4. It is an alternative to
  /// `quantize_input` that runs only on the CPU, is faster, and needs no calibrated scale. Weights
  /// in other formats ignore it.
  bool int8_input = false;
};

/// The arguments of a `Linear` layer.
struct LinearArgs {
  TensorView in{};   ///< [M,k]
  TensorView out{};  ///< [M,n]. It must not overlap any other argument.
  /// Scratch memory, as in `GemmArgs::workspace`.
  Workspace workspace{};
  /// For the CPU: the threads to run on. By default, a call uses OpenMP.
  Executor* executor = nullptr;
  /// For a GPU: the `cudaStream_t` or `CUstream` to queue the call on.
  void* stream = nullptr;
};

/// A linear layer with quantized weights: `out = in * transpose(weights) + bias`. Like a kernel
/// handle, it is cheap to copy, may be called from many threads at once, and may outlive its
/// `Runtime`. A call never compiles, and on a GPU never allocates or waits.
///
/// The constructor reads the global scales, and copies any tensor that is on another device.
/// Without `pack`, each call reads the other tensors where they are, so they must outlive the layer
/// or have an `owner`.
class BLOCKJIT_API Linear {
 public:
  /// Makes an empty object, to assign to later. Using it is an error.
  Linear() = default;

  /// Checks the tensors and compiles the kernels. Before it reads or copies a tensor that is on a
  /// GPU, it waits for all of that GPU's streams.
  Linear(Runtime& runtime, const LinearWeights& weights, const LinearOptions& options = {});

  /// Joins layers that share an input, such as gate and up, and puts their outputs side by side.
  /// Each keeps its own format, bias and global scales.
  [[nodiscard]] static Linear fused(Runtime& runtime, const std::vector<LinearWeights>& parts,
                                    const LinearOptions& options = {});

  /// Runs the layer. Calls that run at the same time each need their own output and workspace.
  void operator()(const LinearArgs& args) const;

  /// The size of a workspace that is enough for every M up to `max_m`.
  [[nodiscard]] std::size_t workspace_bytes(std::int64_t max_m) const;

  /// The number of outputs, after slicing and fusing.
  [[nodiscard]] std::int64_t n() const;
  /// The number of inputs, after slicing.
  [[nodiscard]] std::int64_t k() const;
  [[nodiscard]] Device device() const;

  /// The specs of the kernels that the layer runs, to pass to `Runtime::prewarm`.
  [[nodiscard]] std::vector<Spec> specs() const;

  /// Internal, and defined in no public header.
  struct State;

 private:
  [[nodiscard]] const State& state() const;

  std::shared_ptr<const State> state_;
};

}  // namespace blockjit
