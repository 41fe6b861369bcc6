#include "models/linear/store.hpp"

#include <cstring>

#include "codegen/sizes.hpp"
#include "models/linear/views.hpp"
#include "runtime/cuda/host_copy.hpp"
#include "runtime/cuda/memory.hpp"

namespace blockjit::linear {

// A vector is held as one element a row.
Staged::Staged(DType dtype, const Dims& shape, std::int64_t row_alignment)
    : dtype_(dtype),
      shape_(shape),
      row_bytes_(round_up(bytes_of(dtype, shape.size() == 2 ? shape[1] : 1), row_alignment)),
      bytes_(shape[0] * row_bytes_) {}

void Staged::put(const TensorView& piece, std::int64_t first) {
  const cuda::HostCopy host(piece);
  const std::int64_t cols = shape_.size() == 2 ? shape_[1] : 1;
  const int size = byte_size(dtype_);
  for (std::int64_t r = 0; r < piece.shape()[0]; ++r) {
    const std::int64_t start = r * piece.strides()[0];
    if (cols == 1 || piece.strides()[1] == 1) {
      std::memcpy(row(first + r), host.at(start), bytes_of(dtype_, cols));
      continue;
    }
    for (std::int64_t c = 0; c < cols; ++c) {
      std::memcpy(row(first + r) + c * size, host.at(start + c * piece.strides()[1]), size);
    }
  }
}

TensorView Staged::view_of(const void* data) const {
  const std::int64_t stride = is_fp4(dtype_) ? 2 * row_bytes_ : row_bytes_ / byte_size(dtype_);
  return {data, dtype_, shape_, shape_.size() == 2 ? Dims{stride, 1} : Dims{stride}};
}

TensorView Store::keep(Staged staged) {
  if (device_.is_cuda()) {
    const void* const data = memory_.emplace_back(cuda::upload(device_, staged.bytes_)).get();
    return staged.view_of(data).on(device_);
  }
  const auto kept = std::make_shared<const Staged>(std::move(staged));
  memory_.push_back(kept);
  return kept->view();
}

TensorView Store::keep(std::span<const float> values) {
  Staged staged(f32, {std::ssize(values)});
  std::memcpy(staged.row(0), values.data(), values.size_bytes());
  return keep(std::move(staged));
}

}  // namespace blockjit::linear
