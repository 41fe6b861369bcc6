#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include <blockjit/tensor_view.hpp>

namespace blockjit::cuda {

/// A tensor that the host can read. It is copied only if it is on a GPU.
class HostCopy {
 public:
  explicit HostCopy(const TensorView& view);
  HostCopy(const HostCopy&) = delete;
  HostCopy& operator=(const HostCopy&) = delete;
  ~HostCopy() = default;

  [[nodiscard]] const TensorView& view() const { return view_; }
  /// The element at this offset from the first.
  [[nodiscard]] const std::byte* at(std::int64_t elements) const;

 private:
  std::vector<std::byte> bytes_;
  TensorView view_;
};

}  // namespace blockjit::cuda
