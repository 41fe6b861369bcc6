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

/// One layer's tensors, as a checkpoint stores them. Each may be on any device. Like views, they
/// own nothing, unless there is an `owner`.
struct LinearWeights {
  Format format{};
  TensorView codes{};  ///< [n,k]
  TensorView scales{};
  TensorView bias{};  ///< Optional: [n], in f32, f16 or bf16.

  /// NVFP4 needs one of these two, of shape [] or [1]. Other formats take neither.
  TensorView decode_scale{};  ///< About amax / 2688: ModelOpt's `weight_scale_2`.
  TensorView encode_scale{};  ///< Its reciprocal: compressed-tensors' `weight_global_scale`.
  /// To quantize its input, NVFP4 also needs one of these two. FP8 may have the first, as the
  /// static scale of its input.
  TensorView input_decode_scale{};  ///< A checkpoint's `input_scale`.
  TensorView input_encode_scale{};  ///< compressed-tensors' `input_global_scale`.

  /// For tensor parallelism, the part of n or of k to use. The tensors above stay whole. Only a
  /// slice of k that begins at 0 adds the bias, so the ranks' outputs sum to the layer's.
  std::optional<Slice> n{};
  std::optional<Slice> k{};

  /// Optional: what holds the tensors' memory. A layer that reads them in place keeps a copy.
  std::shared_ptr<const void> owner{};
};

struct LinearOptions {
  DType in = bf16;
  std::optional<DType> out{};  ///< By default, the same as `in`.
  /// Whether the input is quantized first, to the weights' format with blocks one row high.
  bool quantize_input = false;
  /// Whether the layer copies every tensor, into the form that its device reads fastest.
  bool pack = false;
  MRange m{};
  /// For packing, which the CPU does. Without it, that uses OpenMP.
  Executor* executor = nullptr;
  Device device = Device::cpu();
  /// Instead of `quantize_input`, and only on the CPU: whether the input of FP4 weights is rounded
  /// to `int8_block`. That is faster, and needs no calibrated scale. Other weights ignore it.
  bool int8_input = false;
};

/// `workspace`, `executor` and `stream` are as for a GEMM.
struct LinearArgs {
  TensorView in{};   ///< [M,k]
  TensorView out{};  ///< [M,n]. It must not overlap any other argument.
  Workspace workspace{};
  Executor* executor = nullptr;
  void* stream = nullptr;
};

/// out = in * transpose(weights) + bias, for quantized weights. Like a kernel handle, it is cheap
/// to copy, may be called from many threads at once, and may outlive its `Runtime`. A call never
/// compiles, and on a GPU never allocates or waits.
///
/// Global scales are read at once, and tensors on another device are copied. Unless it packs, the
/// layer goes on reading the others where they are, so they must outlive it or have an `owner`.
class BLOCKJIT_API Linear {
 public:
  /// Empty. Using it is an error.
  Linear() = default;

  /// Before it reads or copies a tensor that is on a GPU, it waits for all of that GPU's streams.
  Linear(Runtime& runtime, const LinearWeights& weights, const LinearOptions& options = {});

  /// Layers that share an input, such as gate and up, with their outputs side by side. Each keeps
  /// its own format, bias and global scales.
  [[nodiscard]] static Linear fused(Runtime& runtime, const std::vector<LinearWeights>& parts,
                                    const LinearOptions& options = {});

  /// Calls that overlap need an output and a workspace each.
  void operator()(const LinearArgs& args) const;

  /// The workspace that is enough for every M up to `max_m`.
  [[nodiscard]] std::size_t workspace_bytes(std::int64_t max_m) const;

  /// After slicing and fusing.
  [[nodiscard]] std::int64_t n() const;
  [[nodiscard]] std::int64_t k() const;
  [[nodiscard]] Device device() const;

  /// The kernels that it runs, to prewarm.
  [[nodiscard]] std::vector<Spec> specs() const;

  /// Internal, and defined in no public header.
  struct State;

 private:
  [[nodiscard]] const State& state() const;

  std::shared_ptr<const State> state_;
};

}  // namespace blockjit
