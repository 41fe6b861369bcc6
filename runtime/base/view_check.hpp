#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include <blockjit/tensor_view.hpp>

#include "codegen/stage.hpp"
#include "runtime/base/extent.hpp"

namespace blockjit {

/// "[4, 56]"
std::string to_string(const Dims& dims);

std::int64_t element_count(const Dims& shape);

/// Where the element lies that is `elements` after the view's first.
inline const std::byte* element_address(const TensorView& view, std::int64_t elements) {
  const std::int64_t bytes =
      is_fp4(view.dtype()) ? elements / 2 : elements * byte_size(view.dtype());
  return static_cast<const std::byte*>(view.data()) + bytes;
}

/// Checks one argument of an op. A failed check is an `invalid_argument` error that starts with
/// `name`, such as "gemm: b.scales". A check that passes allocates nothing.
class ViewCheck {
 public:
  /// The view must exist, with this type, on this device, in memory that can be addressed.
  ViewCheck(std::string_view name, const TensorView& view, DType type, Device device);

  void need_shape(const Dims& shape) const;
  /// Not const, and no two elements share an address.
  void need_writable() const;
  /// M, for the shape [M, cols].
  [[nodiscard]] std::int64_t rows_of(std::int64_t cols) const;
  /// For the shape [] or [1].
  [[nodiscard]] RawMatrix scalar() const;
  /// The shape that the scales of a `rows` x `cols` matrix need. Returns them as a grid.
  [[nodiscard]] RawMatrix scales_of(const Format& format, std::int64_t rows,
                                    std::int64_t cols) const {
    return stack_of(format, 1, rows, cols).first;
  }

  struct Stack {
    RawMatrix first;
    std::int64_t stride = 0;

    [[nodiscard]] RawMatrix at(std::int64_t index) const { return first.moved(index * stride); }
  };
  /// The same for a stack of such matrices.
  [[nodiscard]] Stack stack_of(const Format& format, std::int64_t matrices, std::int64_t rows,
                               std::int64_t cols) const;

  /// The last two dimensions.
  [[nodiscard]] RawMatrix raw() const;
  /// 0 for an extent of 1.
  [[nodiscard]] std::int64_t byte_stride(std::size_t dim) const;
  [[nodiscard]] const Extent& extent() const { return extent_; }

 private:
  void need_whole_bytes() const;

  std::string_view name_;
  const TensorView& view_;
  Extent extent_;
};

}  // namespace blockjit
