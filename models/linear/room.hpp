// How a layer uses its workspace.
#pragma once

#include <algorithm>

#include <blockjit/quantize.hpp>

#include "codegen/sizes.hpp"
#include "runtime/base/view_check.hpp"

namespace blockjit::linear {

/// Where a quantized input lies at the start of the workspace: its codes, then its scales.
class InputLayout {
 public:
  InputLayout(const QuantizeSpec& spec, std::int64_t m)
      : format_(spec.out),
        shape_{m, spec.k},
        grid_(format_, m, spec.k),
        stride_(round_up(spec.k, kRowMultiple)),
        codes_bytes_(round_up(bytes_of(format_.element(), m * stride_), kScratchAlignment)) {}

  [[nodiscard]] std::size_t bytes() const {
    return codes_bytes_ + round_up(bytes_of(format_.scale_type(), grid_.size()), kScratchAlignment);
  }

  [[nodiscard]] Operand in(const Workspace& workspace) const {
    auto* const start = static_cast<std::byte*>(workspace.data);
    return {TensorView(start, format_.element(), shape_, {stride_, 1}).on(workspace.device),
            TensorView(start + codes_bytes_, format_.scale_type(), {grid_.rows, grid_.cols})
                .on(workspace.device)};
  }

 private:
  /// Rows of FP4 too then start on the 16 bytes that tensor cores need.
  static constexpr std::int64_t kRowMultiple = 32;

  Format format_;
  Dims shape_;
  ScaleGrid grid_;
  std::int64_t stride_;
  std::int64_t codes_bytes_;
};

/// The two parts of a workspace.
struct Room {
  std::size_t input = 0;
  std::size_t kernels = 0;

  void add(const Kernel& kernel, std::int64_t m) {
    kernels = std::max(kernels, kernel.workspace_bytes(m));
  }

  void add_quantizer(const QuantizeKernel& kernel, std::int64_t m) {
    add(kernel, m);
    input = std::max(input, InputLayout(kernel.spec(), m).bytes());
  }

  [[nodiscard]] std::size_t bytes() const {
    return input + kernels == 0 ? 0 : input + kernels + kScratchAlignment - 1;
  }

  [[nodiscard]] Workspace for_kernels(const Workspace& whole) const {
    if (kernels == 0) return {};
    return {.data = static_cast<std::byte*>(whole.data) + input,
            .bytes = kernels,
            .device = whole.device};
  }
};

}  // namespace blockjit::linear
