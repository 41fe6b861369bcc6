#include "runtime/base/view_check.hpp"

#include <fmt/ranges.h>

#include <cstdlib>
#include <functional>
#include <numeric>

#include "codegen/fail.hpp"

namespace blockjit {
namespace {

/// More than any address space holds, and far from overflowing.
constexpr std::int64_t kMostElements = std::int64_t{1} << 57;

}  // namespace

std::int64_t element_count(const Dims& shape) {
  return std::accumulate(std::make_reverse_iterator(shape.end()),
                         std::make_reverse_iterator(shape.begin()), std::int64_t{1},
                         std::multiplies{});
}

std::string to_string(const Dims& dims) { return fmt::format("[{}]", fmt::join(dims, ", ")); }

ViewCheck::ViewCheck(std::string_view name, const TensorView& view, DType type, Device device)
    : name_(name), view_(view) {
  constexpr ErrorCode kCode = ErrorCode::invalid_argument;
  if (!view) fail(kCode, "{} is missing; it must be a view of {}", name_, to_string(type));
  if (view.dtype() != type) {
    fail(kCode, "{} has dtype {}, but must be {}", name_, to_string(view.dtype()), to_string(type));
  }
  if (view.device() != device) {
    fail(kCode,
         "{} is on {}, but must be on {}. Copy it there, or if it is there, say so with "
         "TensorView::on",
         name_, to_string(view.device()), to_string(device));
  }
  const std::int64_t elements = element_count(view.shape());
  if (elements == 0) return;
  if (view.data() == nullptr) {
    fail(kCode, "{} is a null pointer, but has shape {}", name_, to_string(view.shape()));
  }

  if (device.is_cuda() && reinterpret_cast<std::uintptr_t>(view.data()) % byte_size(type) != 0) {
    fail(kCode, "{} is at {}, but a GPU needs {} at a multiple of {}", name_, view.data(),
         to_string(type), byte_size(type));
  }
  if (is_fp4(type)) need_whole_bytes();

  for (std::size_t dim = 0; dim < view.shape().size(); ++dim) {
    std::int64_t reach = 0;
    if (__builtin_mul_overflow(view.shape()[dim] - 1, view.strides()[dim], &reach) ||
        reach > kMostElements || reach < -kMostElements) {
      fail(kCode, "{} has shape {} and strides {}, which no memory can hold", name_,
           to_string(view.shape()), to_string(view.strides()));
    }
  }
  extent_ = Extent::of(view.data(), bytes_of(type, 1));
  for (std::size_t dim = view.shape().size(); dim-- > 0;) {
    const bool counts_nibbles = is_fp4(type) && dim + 1 == view.shape().size();
    const std::int64_t count = view.shape()[dim];
    extent_.repeat(counts_nibbles ? bytes_of(type, count) : count, byte_stride(dim));
  }
}

void ViewCheck::need_whole_bytes() const {
  const std::size_t rank = view_.shape().size();
  for (std::size_t dim = 0; dim < rank; ++dim) {
    const std::int64_t stride = view_.strides()[dim];
    if (view_.shape()[dim] == 1 || (dim + 1 == rank ? stride == 1 : stride % 2 == 0)) continue;
    fail(ErrorCode::invalid_argument,
         "{} has strides {}, but {} elements come two to a byte, so the last must be 1 and the "
         "others even",
         name_, to_string(view_.strides()), to_string(view_.dtype()));
  }
}

void ViewCheck::need_shape(const Dims& shape) const {
  if (view_.shape() != shape) {
    fail(ErrorCode::invalid_argument, "{} has shape {}, but must be {}", name_,
         to_string(view_.shape()), to_string(shape));
  }
}

std::int64_t ViewCheck::rows_of(std::int64_t cols) const {
  const Dims& shape = view_.shape();
  if (shape.size() != 2 || shape[1] != cols || shape[0] > kMaxRows) {
    fail(ErrorCode::invalid_argument, "{} has shape {}, but must be [M, {}] with M at most {}{}",
         name_, to_string(shape), cols, kMaxRows,
         is_fp4(view_.dtype()) ? "; shapes count elements, not bytes" : "");
  }
  return shape[0];
}

RawMatrix ViewCheck::scalar() const {
  if (view_.shape().size() != 0 && view_.shape() != Dims{1}) {
    fail(ErrorCode::invalid_argument, "{} has shape {}, but must be [] or [1]", name_,
         to_string(view_.shape()));
  }
  return raw();
}

ViewCheck::Stack ViewCheck::stack_of(const Format& format, std::int64_t matrices, std::int64_t rows,
                                     std::int64_t cols) const {
  const ScaleGrid grid(format, rows, cols);
  const Dims& shape = view_.shape();
  const auto reject = [&](const std::string& needed) {
    const std::string what =
        matrices == 1 ? fmt::format("a {}x{} matrix", rows, cols)
                      : fmt::format("a stack of {} {}x{} matrices", matrices, rows, cols);
    fail(ErrorCode::invalid_argument, "{} has shape {}, but {} in {} needs {}", name_,
         to_string(shape), what, to_string(format), needed);
  };

  if (grid.swizzled()) {
    std::int64_t size = 0;
    if (__builtin_mul_overflow(matrices, grid.size(), &size)) reject("more than memory can hold");
    if (element_count(shape) != size) reject(fmt::format("{} scales, padding included", size));
    std::int64_t dense = 1;
    for (std::size_t dim = shape.size(); dim-- > 0 && size > 0; dense *= shape[dim]) {
      if (shape[dim] > 1 && view_.strides()[dim] != dense) {
        reject("them contiguous, not with strides " + to_string(view_.strides()));
      }
    }
    return {.first = {.data = view_.data()}, .stride = bytes_of(view_.dtype(), grid.size())};
  }

  Stack stack{.first = raw()};
  if (shape == Dims{matrices, grid.rows, grid.cols}) {
    stack.stride = byte_stride(0);
  } else if (matrices != 1) {
    reject(to_string(Dims{matrices, grid.rows, grid.cols}));
  } else if (shape == Dims{grid.rows} && grid.cols == 1) {
    std::swap(stack.first.row_stride, stack.first.col_stride);
  } else if (shape != Dims{grid.rows, grid.cols} && (shape.size() != 0 || grid.size() != 1)) {
    reject(to_string(Dims{grid.rows, grid.cols}));
  }
  // The usual cause is a view whose strides were left out, and reading it would mix up the scales.
  if (format.layout() == ScaleLayout::colmajor && grid.rows > 1 &&
      stack.first.row_stride != byte_size(view_.dtype())) {
    reject(fmt::format("strides such as [1, {}], not {}", grid.rows, to_string(view_.strides())));
  }
  return stack;
}

void ViewCheck::need_writable() const {
  if (!view_.writable()) fail(ErrorCode::invalid_argument, "{} is a view of const data", name_);
  const Dims& shape = view_.shape();
  if (element_count(shape) == 0) return;
  // Each dimension must step over the whole of every one that has a shorter stride.
  for (std::size_t outer = 0; outer < shape.size(); ++outer) {
    const std::int64_t step = shape[outer] > 1 ? std::abs(view_.strides()[outer]) : 1;
    std::int64_t inside = 1;
    for (std::size_t inner = 0; inner < shape.size() && shape[outer] > 1; ++inner) {
      if (inner == outer || shape[inner] == 1) continue;
      const std::int64_t stride = std::abs(view_.strides()[inner]);
      if (stride <= step) inside += stride * (shape[inner] - 1);
    }
    if (step < inside) {
      fail(ErrorCode::invalid_argument, "{} has shape {} and strides {}, so its rows overlap",
           name_, to_string(shape), to_string(view_.strides()));
    }
  }
}

// The stride of an extent of 1 is never used, so it may hold anything.
std::int64_t ViewCheck::byte_stride(std::size_t dim) const {
  if (view_.shape()[dim] <= 1) return 0;
  const std::int64_t stride = view_.strides()[dim];
  if (!is_fp4(view_.dtype())) return stride * byte_size(view_.dtype());
  return dim + 1 == view_.shape().size() ? 1 : stride / 2;
}

RawMatrix ViewCheck::raw() const {
  const std::size_t rank = view_.shape().size();
  if (element_count(view_.shape()) == 0) return {};
  return {.data = view_.data(),
          .row_stride = rank >= 2 ? byte_stride(rank - 2) : 0,
          .col_stride = rank >= 1 ? byte_stride(rank - 1) : 0};
}

}  // namespace blockjit
