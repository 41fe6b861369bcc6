#include "runtime/view_check.hpp"

#include <fmt/ranges.h>

#include <cstdlib>
#include <functional>
#include <numeric>

#include "codegen/fail.hpp"

namespace blockjit {
namespace {

/// More than any address space holds, and far from overflowing.
constexpr std::int64_t kMostElements = std::int64_t{1} << 57;

std::int64_t element_count(const Dims& shape) {
  return std::accumulate(std::make_reverse_iterator(shape.end()),
                         std::make_reverse_iterator(shape.begin()), std::int64_t{1},
                         std::multiplies{});
}

}  // namespace

std::string to_string(const Dims& dims) { return fmt::format("[{}]", fmt::join(dims, ", ")); }

ViewCheck::ViewCheck(std::string_view name, const TensorView& view, DType type, Device device)
    : name_(name), view_(view) {
  constexpr ErrorCode kCode = ErrorCode::invalid_argument;
  if (!view) fail(kCode, "{} is missing; it must be a view of {}", name, to_string(type));
  if (view.dtype() != type) {
    fail(kCode, "{} has dtype {}, but must be {}", name, to_string(view.dtype()), to_string(type));
  }
  if (view.device() != device) {
    fail(kCode, "{} is on {}, but must be on {}", name, to_string(view.device()),
         to_string(device));
  }
  const std::int64_t elements = element_count(view.shape());
  if (elements == 0) return;
  if (view.data() == nullptr) {
    fail(kCode, "{} is a null pointer, but has shape {}", name, to_string(view.shape()));
  }

  std::int64_t span = 1;
  bool forwards = true;
  for (std::size_t dim = 0; dim < view.shape().size(); ++dim) {
    std::int64_t reach = 0;
    if (__builtin_mul_overflow(view.shape()[dim] - 1, view.strides()[dim], &reach) ||
        reach > kMostElements || reach < -kMostElements) {
      fail(kCode, "{} has shape {} and strides {}, which no memory can hold", name,
           to_string(view.shape()), to_string(view.strides()));
    }
    span += std::abs(reach);
    forwards = forwards && reach >= 0;
  }
  const std::size_t rank = view.shape().size();
  const std::int64_t first_run =
      rank > 0 && view.strides()[rank - 1] == 1 ? view.shape()[rank - 1] : 1;
  extent_ =
      Extent::of(view.data(), (forwards && span == elements ? span : first_run) * byte_size(type));
}

void ViewCheck::need_shape(const Dims& shape) const {
  if (view_.shape() != shape) {
    fail(ErrorCode::invalid_argument, "{} has shape {}, but must be {}", name_,
         to_string(view_.shape()), to_string(shape));
  }
}

RawMatrix ViewCheck::scales_of(const Format& format, std::int64_t rows, std::int64_t cols) const {
  const ScaleGrid grid(format, rows, cols);
  const Dims& shape = view_.shape();
  const auto reject = [&](const std::string& needed) {
    fail(ErrorCode::invalid_argument, "{} has shape {}, but a {}x{} matrix in {} needs {}", name_,
         to_string(shape), rows, cols, to_string(format), needed);
  };

  if (grid.swizzled()) {
    if (element_count(shape) != grid.size()) {
      reject(fmt::format("{} scales, padding included", grid.size()));
    }
    std::int64_t dense = 1;
    for (std::size_t dim = shape.size(); dim-- > 0 && grid.size() > 0; dense *= shape[dim]) {
      if (shape[dim] > 1 && view_.strides()[dim] != dense) {
        reject("them contiguous, not with strides " + to_string(view_.strides()));
      }
    }
    return {.data = view_.data()};
  }

  RawMatrix scales = raw();
  if (shape == Dims{grid.rows} && grid.cols == 1) {
    std::swap(scales.row_stride, scales.col_stride);
  } else if (shape != Dims{grid.rows, grid.cols} && (shape.size() != 0 || grid.size() != 1)) {
    reject(to_string(Dims{grid.rows, grid.cols}));
  }
  // The usual cause is a view whose strides were left out, and reading it would mix up the scales.
  if (format.layout() == ScaleLayout::colmajor && grid.rows > 1 &&
      scales.row_stride != byte_size(view_.dtype())) {
    reject(fmt::format("strides such as [1, {}], not {}", grid.rows, to_string(view_.strides())));
  }
  return scales;
}

void ViewCheck::need_writable() const {
  if (!view_.writable()) fail(ErrorCode::invalid_argument, "{} is a view of const data", name_);
  const std::int64_t rows = view_.shape()[0];
  const std::int64_t cols = view_.shape()[1];
  if (rows == 0 || cols == 0) return;
  const RawMatrix matrix = raw();
  const std::int64_t down = std::abs(matrix.row_stride);
  const std::int64_t across = std::abs(matrix.col_stride);
  const bool repeats = (rows > 1 && down == 0) || (cols > 1 && across == 0);
  const bool nests = rows == 1 || cols == 1 || down >= across * cols || across >= down * rows;
  if (repeats || !nests) {
    fail(ErrorCode::invalid_argument, "{} has shape {} and strides {}, so its rows overlap", name_,
         to_string(view_.shape()), to_string(view_.strides()));
  }
}

RawMatrix ViewCheck::raw() const {
  const Dims& shape = view_.shape();
  const std::size_t rank = shape.size();
  if (element_count(shape) == 0) return {};
  // The stride of an extent of 1 is never used, so it may hold anything.
  const auto stride = [&](std::size_t dim) {
    return shape[dim] > 1 ? view_.strides()[dim] * byte_size(view_.dtype()) : 0;
  };
  return {.data = view_.data(),
          .row_stride = rank >= 2 ? stride(rank - 2) : 0,
          .col_stride = rank >= 1 ? stride(rank - 1) : 0};
}

}  // namespace blockjit
