#pragma once

#include <cstdint>

#include <blockjit/tensor_view.hpp>

namespace blockjit::linear {

/// A view of `view`'s dtype and device that starts `elements` after it.
TensorView view_at(const TensorView& view, std::int64_t elements, const Dims& shape,
                   const Dims& strides);

}  // namespace blockjit::linear
