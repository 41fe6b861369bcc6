#pragma once

#include <cstdint>
#include <optional>

#include <blockjit/executor.hpp>
#include <blockjit/export.hpp>
#include <blockjit/kernel.hpp>
#include <blockjit/operand.hpp>
#include <blockjit/spec.hpp>
#include <blockjit/tensor_view.hpp>

/// \file
/// The calls that quantize, dequantize and relayout. In each, an output must not overlap any other
/// argument.
///
/// NVFP4 has a global scale, which is one f32 of shape [] or [1]. Libraries disagree on which way
/// round it goes, so it has two names here. The *encode* scale multiplies values on their way to
/// codes, and is about 2688 over the tensor's largest magnitude. The *decode* scale is its
/// reciprocal.

namespace blockjit {

/// The arguments of a `QuantizeKernel`. NVFP4 needs exactly one of `encode_scale` and
/// `computed_encode_scale`, and other formats take neither.
struct QuantizeArgs {
  /// The floats: [M,k].
  TensorView in{};
  /// Where the codes [M,k] and their scales go. The padding of swizzled scales is written as zeros.
  Operand out{};
  /// The encode scale to use, from 2^-118 to 2^118. Any other value is an error on the CPU, and
  /// gives NaN scales on a GPU.
  TensorView encode_scale{};
  /// Pass this to have the kernel compute the encode scale from `in`, use it, and write it here.
  TensorView computed_encode_scale{};
  /// Scratch memory, as in `GemmArgs::workspace`.
  Workspace workspace{};
  /// For the CPU: the threads to run on. By default, a call uses OpenMP.
  Executor* executor = nullptr;
  /// For a GPU: the `cudaStream_t` or `CUstream` to queue the call on.
  void* stream = nullptr;
  /// Optional, for FP8 or int8 with f32 scales: one calibrated f32, from 2^-118 to 2^118. Every
  /// block whose elements are finite takes it as its scale, in place of one computed from its
  /// largest magnitude. Elements that are then too large saturate.
  TensorView static_scale{};
};

/// A compiled `QuantizeSpec`, from `Runtime::compile`. Calls that run at the same time each need
/// their own output and workspace.
class BLOCKJIT_API QuantizeKernel : public Kernel {
 public:
  /// Runs the kernel. Throws `invalid_argument`, and writes nothing, if an argument is wrong.
  void operator()(const QuantizeArgs& args) const;
  /// The spec that the kernel was compiled from.
  [[nodiscard]] const QuantizeSpec& spec() const;
};

/// The arguments of a `DequantizeKernel`. NVFP4 needs exactly one of `decode_scale` and
/// `encode_scale`, and other formats take neither.
struct DequantizeArgs {
  /// The codes [M,k] and their scales.
  Operand in{};
  /// Where the floats go: [M,k].
  TensorView out{};
  /// The global scale that each block's scale is multiplied by.
  TensorView decode_scale{};
  /// The global scale that each block's scale is divided by. That can round differently from
  /// multiplying by its reciprocal.
  TensorView encode_scale{};
  /// Scratch memory, as in `GemmArgs::workspace`.
  Workspace workspace{};
  /// For the CPU: the threads to run on. By default, a call uses OpenMP.
  Executor* executor = nullptr;
  /// For a GPU: the `cudaStream_t` or `CUstream` to queue the call on.
  void* stream = nullptr;
};

/// A compiled `DequantizeSpec`, from `Runtime::compile`. Calls that run at the same time each need
/// their own output and workspace.
class BLOCKJIT_API DequantizeKernel : public Kernel {
 public:
  /// Runs the kernel. Throws `invalid_argument`, and writes nothing, if an argument is wrong.
  void operator()(const DequantizeArgs& args) const;
  /// The spec that the kernel was compiled from.
  [[nodiscard]] const DequantizeSpec& spec() const;
};

/// The arguments of a `RelayoutKernel`. Row-major or column-major scales have the shape [R,C], or
/// [E,R,C] for a stack of E matrices. Swizzled scales are contiguous and may have any shape, and
/// each matrix of a stack is padded separately.
struct RelayoutArgs {
  /// The scales to read, without their codes.
  TensorView in{};
  /// Where the scales go. The padding of a swizzled layout is written as zeros.
  TensorView out{};
  /// The number of rows in one matrix. It is needed only if both layouts are swizzled, since no
  /// shape then shows it.
  std::optional<std::int64_t> m{};
  /// Scratch memory, as in `GemmArgs::workspace`.
  Workspace workspace{};
  /// For the CPU: the threads to run on. By default, a call uses OpenMP.
  Executor* executor = nullptr;
  /// For a GPU: the `cudaStream_t` or `CUstream` to queue the call on.
  void* stream = nullptr;
};

/// A compiled `RelayoutSpec`, from `Runtime::compile`. Calls that run at the same time each need
/// their own output and workspace.
class BLOCKJIT_API RelayoutKernel : public Kernel {
 public:
  /// Runs the kernel. Throws `invalid_argument`, and writes nothing, if an argument is wrong.
  void operator()(const RelayoutArgs& args) const;
  /// The spec that the kernel was compiled from.
  [[nodiscard]] const RelayoutSpec& spec() const;
};

}  // namespace blockjit
