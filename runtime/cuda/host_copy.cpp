#include "runtime/cuda/host_copy.hpp"

#include <cstdlib>

#include "runtime/base/view_check.hpp"
#include "runtime/cuda/memory.hpp"

namespace blockjit::cuda {

// A view's gaps are copied with it, so its strides still hold.
HostCopy::HostCopy(const TensorView& view) : view_(view) {
  if (!view.device().is_cuda()) return;
  std::int64_t before = 0;
  std::int64_t from_first = 1;
  for (std::size_t dim = 0; dim < view.shape().size(); ++dim) {
    const std::int64_t reach = (view.shape()[dim] - 1) * view.strides()[dim];
    (reach < 0 ? before : from_first) += std::abs(reach);
  }
  bytes_.resize(bytes_of(view.dtype(), before + from_first));
  download(view.device(), element_address(view, -before), bytes_);
  view_ = {&bytes_[bytes_of(view.dtype(), before)], view.dtype(), view.shape(), view.strides()};
}

const std::byte* HostCopy::at(std::int64_t elements) const {
  return element_address(view_, elements);
}

}  // namespace blockjit::cuda
