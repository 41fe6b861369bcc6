#include "models/linear/views.hpp"

#include <cstdlib>

#include "codegen/sizes.hpp"
#include "runtime/cuda/memory.hpp"

namespace blockjit::linear {
namespace {

const std::byte* address(const TensorView& view, std::int64_t elements) {
  const std::int64_t bytes =
      is_fp4(view.dtype()) ? elements / 2 : elements * byte_size(view.dtype());
  return static_cast<const std::byte*>(view.data()) + bytes;
}

}  // namespace

TensorView view_at(const TensorView& view, std::int64_t elements, const Dims& shape,
                   const Dims& strides) {
  const std::byte* const start = address(view, elements);
  const TensorView moved =
      view.writable() ? TensorView(const_cast<std::byte*>(start), view.dtype(), shape, strides)
                      : TensorView(start, view.dtype(), shape, strides);
  return moved.on(view.device());
}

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
  cuda::download(view.device(), address(view, -before), bytes_);
  view_ = {&bytes_[bytes_of(view.dtype(), before)], view.dtype(), view.shape(), view.strides()};
}

const std::byte* HostCopy::at(std::int64_t elements) const { return address(view_, elements); }

}  // namespace blockjit::linear
