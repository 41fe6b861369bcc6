#pragma once

#include <array>
#include <string_view>

#include <blockjit/kernel.hpp>

#include "runtime/base/view_check.hpp"

namespace blockjit {

/// Checks the tensors of one call, and that nothing it writes overlaps anything else. Every output
/// must come before the inputs. Names start with the op, as in "gemm: out".
class CallCheck {
 public:
  CallCheck(const Workspace& workspace, Device device);

  ViewCheck output(std::string_view name, const TensorView& view, DType type);
  [[nodiscard]] ViewCheck input(std::string_view name, const TensorView& view, DType type) const;
  void need_apart(std::string_view name, const Extent& extent) const;
  [[nodiscard]] Device device() const { return device_; }

 private:
  struct Written {
    std::string_view name;
    Extent extent;
  };
  Device device_;
  std::array<Written, 4> written_;
  std::size_t count_ = 1;
};

}  // namespace blockjit
