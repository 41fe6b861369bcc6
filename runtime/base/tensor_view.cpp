#include <algorithm>

#include "codegen/fail.hpp"
#include "codegen/text.hpp"
#include "runtime/base/view_check.hpp"

namespace blockjit {

Dims::Dims(std::span<const std::int64_t> values) : size_(values.size()) {
  if (size_ > kMaxRank) {
    fail(ErrorCode::invalid_argument, "a view has at most {} dimensions, but was given {}",
         kMaxRank, size_);
  }
  // A loop of a fixed length, since a call to memmove costs more than the copy.
  for (std::size_t dim = 0; dim < kMaxRank; ++dim) values_[dim] = dim < size_ ? values[dim] : 0;
}

void TensorView::set_dims(const Dims& shape, const Dims& strides) {
  std::array<std::int64_t, Dims::kMaxRank> dense{};
  std::int64_t elements = 1;
  for (std::size_t dim = shape.size(); dim-- > 0;) {
    dense[dim] = elements;
    if (shape[dim] < 0 || __builtin_mul_overflow(elements, shape[dim], &elements)) {
      fail(ErrorCode::invalid_argument, "a view cannot have the shape {}", to_string(shape));
    }
  }
  if (strides.size() != 0 && strides.size() != shape.size()) {
    fail(ErrorCode::invalid_argument, "a view of shape {} needs {}, but was given {}",
         to_string(shape), counted(std::ssize(shape), "stride"), to_string(strides));
  }
  shape_ = shape;
  strides_ = strides.size() != 0 ? strides : Dims(std::span(dense.data(), shape.size()));
}

}  // namespace blockjit
