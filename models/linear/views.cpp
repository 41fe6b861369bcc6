#include "models/linear/views.hpp"

#include "runtime/base/view_check.hpp"

namespace blockjit::linear {

TensorView view_at(const TensorView& view, std::int64_t elements, const Dims& shape,
                   const Dims& strides) {
  const std::byte* const start = element_address(view, elements);
  const TensorView moved =
      view.writable() ? TensorView(const_cast<std::byte*>(start), view.dtype(), shape, strides)
                      : TensorView(start, view.dtype(), shape, strides);
  return moved.on(view.device());
}

}  // namespace blockjit::linear
