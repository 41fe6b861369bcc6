#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <type_traits>

#include <blockjit/device.hpp>
#include <blockjit/export.hpp>
#include <blockjit/format.hpp>

namespace blockjit {

/// A shape, or its strides. It holds up to 3 numbers by value.
class BLOCKJIT_API Dims {
 public:
  static constexpr std::size_t kMaxRank = 3;

  Dims() = default;
  /// Throws `invalid_argument` for more than `kMaxRank` numbers.
  explicit Dims(std::span<const std::int64_t> values);
  Dims(std::initializer_list<std::int64_t> values) : Dims(std::span(values)) {}

  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] std::int64_t operator[](std::size_t index) const { return values_[index]; }
  [[nodiscard]] const std::int64_t* begin() const { return values_.data(); }
  [[nodiscard]] const std::int64_t* end() const { return values_.data() + size_; }

  // Every call compares shapes, and the default would call memcmp.
  friend bool operator==(const Dims& a, const Dims& b) {
    return a.size_ == b.size_ && a[0] == b[0] && a[1] == b[1] && a[2] == b[2];
  }

 private:
  std::array<std::int64_t, kMaxRank> values_{};
  std::size_t size_ = 0;
};

/// A tensor in memory that you own. Shapes and strides count elements, not bytes. The built-in
/// kernels accept any strides and alignment, but are fastest if the last dimension is contiguous.
///
/// Two FP4 elements share a byte, so an FP4 view's last stride must be 1, and its others even.
class BLOCKJIT_API TensorView {
 public:
  /// An empty view, which leaves out an optional argument.
  TensorView() = default;

  /// Without `strides`, the tensor is dense and row-major. `dtype` says what the elements are,
  /// whatever `T` is. If `T` is const, no call accepts the view as an output. Throws
  /// `invalid_argument` for a negative size, or if `strides` and `shape` differ in length.
  template <typename T>
  TensorView(T* data, DType dtype, Dims shape, Dims strides = {})
      : data_(data), dtype_(dtype), present_(true), writable_(!std::is_const_v<T>) {
    set_dims(shape, strides);
  }

  /// A copy of this view that says that its memory is on `device`. It moves no data. A view is of
  /// the CPU's memory unless you call this.
  [[nodiscard]] TensorView on(Device device) const {
    TensorView moved = *this;
    moved.device_ = device;
    return moved;
  }

  /// False for an empty view.
  explicit operator bool() const { return present_; }
  [[nodiscard]] const void* data() const { return data_; }
  [[nodiscard]] DType dtype() const { return dtype_; }
  [[nodiscard]] const Dims& shape() const { return shape_; }
  [[nodiscard]] const Dims& strides() const { return strides_; }
  [[nodiscard]] Device device() const { return device_; }
  /// False if the view was made from a pointer to const.
  [[nodiscard]] bool writable() const { return writable_; }

 private:
  void set_dims(const Dims& shape, const Dims& strides);

  const void* data_ = nullptr;
  Dims shape_;
  Dims strides_;
  Device device_ = Device::cpu();
  DType dtype_ = f32;
  bool present_ = false;
  bool writable_ = false;
};

}  // namespace blockjit
