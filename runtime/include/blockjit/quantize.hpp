#pragma once

#include <cstdint>
#include <optional>

#include <blockjit/executor.hpp>
#include <blockjit/export.hpp>
#include <blockjit/kernel.hpp>
#include <blockjit/operand.hpp>
#include <blockjit/spec.hpp>
#include <blockjit/tensor_view.hpp>

// In each of these calls, what is written must not overlap any other argument. `workspace`,
// `executor` and `stream` are as for a GEMM, and so are calls that overlap.
//
// NVFP4 has a global scale, which is one f32 of shape [] or [1]. Libraries disagree on which way
// round it goes, so it has two names here. The *encode* scale, about 2688 / amax, multiplies values
// on their way to codes. The *decode* scale is its reciprocal. Other formats take neither.

namespace blockjit {

struct QuantizeArgs {
  TensorView in{};  ///< [M,k]
  Operand out{};    ///< Codes [M,k] and their scales. Both are written, padding included.
  /// For NVFP4, give one of these two. The first is read, and must be from 2^-118 to 2^118.
  TensorView encode_scale{};
  /// The second is worked out from `in`, used, and written here.
  TensorView computed_encode_scale{};
  Workspace workspace{};
  Executor* executor = nullptr;
  void* stream = nullptr;
  /// Optional, for FP8 with f32 scales: one calibrated f32, from 2^-118 to 2^118. Every finite
  /// block takes it as its scale in place of amax / 448, and larger elements saturate.
  TensorView static_scale{};
};

class BLOCKJIT_API QuantizeKernel : public Kernel {
 public:
  void operator()(const QuantizeArgs& args) const;
  [[nodiscard]] const QuantizeSpec& spec() const;
};

struct DequantizeArgs {
  Operand in{};      ///< Codes [M,k] and their scales.
  TensorView out{};  ///< [M,k]
  /// For NVFP4, give one of these two. Block scales are multiplied by the first, or divided by the
  /// second, which rounds differently.
  TensorView decode_scale{};
  TensorView encode_scale{};
  Workspace workspace{};
  Executor* executor = nullptr;
  void* stream = nullptr;
};

class BLOCKJIT_API DequantizeKernel : public Kernel {
 public:
  void operator()(const DequantizeArgs& args) const;
  [[nodiscard]] const DequantizeSpec& spec() const;
};

/// A layout with strides has the shape [R,C], or [E,R,C] for a stack of E matrices. A swizzled one
/// is contiguous with any shape, and each matrix of a stack is padded by itself.
struct RelayoutArgs {
  TensorView in{};
  TensorView out{};  ///< Its padding is written too.
  /// The rows of one matrix. It is needed only if both layouts are swizzled.
  std::optional<std::int64_t> m{};
  Workspace workspace{};
  Executor* executor = nullptr;
  void* stream = nullptr;
};

class BLOCKJIT_API RelayoutKernel : public Kernel {
 public:
  void operator()(const RelayoutArgs& args) const;
  [[nodiscard]] const RelayoutSpec& spec() const;
};

}  // namespace blockjit
