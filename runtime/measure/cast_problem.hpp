#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include <blockjit/runtime.hpp>

#include "runtime/measure/random_matrix.hpp"
#include "runtime/measure/rotation.hpp"

namespace blockjit::measure {

/// A kernel of quantize, dequantize or relayout, with random input for one M. NVFP4's global scale
/// is given, not computed. It runs on the CPU, or else on `gpu`.
class CastProblem {
 public:
  CastProblem(Runtime& runtime, const Spec& spec, std::int64_t m, Copies copies,
              GpuStream* gpu = nullptr);

  /// Calls the kernel on the next copy of the input and the output.
  void run();

  /// Runs once. Throws if any byte differs from the reference's.
  void check();

  [[nodiscard]] const Kernel& kernel() const { return kernel_; }
  /// Read plus written.
  [[nodiscard]] std::size_t bytes() const { return in_.bytes() + out_.bytes(); }
  [[nodiscard]] std::int64_t copies() const {
    return std::max(inputs_.copies(), outputs_.copies());
  }

 private:
  /// `global` is NVFP4's global scale, or no tensor.
  using Call = std::function<void(const Operand& in, const Operand& out, const TensorView& global)>;

  void call(std::int64_t input, std::int64_t output);

  Spec spec_;
  Device device_;
  RandomMatrix in_;
  RandomMatrix out_;
  Rotation inputs_;
  Rotation outputs_;
  Rotation global_memory_;
  TensorView global_;
  std::shared_ptr<std::byte> workspace_;
  Kernel kernel_;
  Call call_;
  Call call_reference_;
};

/// `memcpy` that reads plus writes as many bytes, with one call on each thread.
class MemcpyProblem {
 public:
  MemcpyProblem(std::size_t bytes, std::optional<int> threads);

  void run();

 private:
  std::size_t half_;
  std::optional<int> threads_;
  Rotation from_;
  Rotation to_;
};

}  // namespace blockjit::measure
