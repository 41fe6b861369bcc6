#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include <blockjit/tensor_view.hpp>

namespace blockjit {

/// The exact bytes that an argument covers: one unbroken run, repeated along up to three strides.
/// So two column ranges of one matrix do not overlap, though each has bytes between the other's.
class Extent {
 public:
  /// Nothing.
  Extent() = default;
  static Extent of(const void* data, std::size_t bytes) {
    // A workspace may claim any size, and sums of these must not overflow.
    constexpr std::size_t kMostBytes = std::size_t{1} << 61;
    Extent extent;
    extent.begin_ = reinterpret_cast<std::intptr_t>(data);
    extent.bytes_ = static_cast<std::int64_t>(std::min(bytes, kMostBytes));
    return extent;
  }

  /// Makes `count` copies of it, `stride` bytes apart. The stride may be zero or negative.
  void repeat(std::int64_t count, std::int64_t stride) {
    if (count != 1 && stride != 0) add_axis(count, stride);
  }

  /// It allocates nothing, and takes constant time unless the two interleave.
  [[nodiscard]] bool overlaps(const Extent& other) const {
    return std::max(begin_, other.begin_) < std::min(end(), other.end()) && shares_a_byte(other);
  }

 private:
  struct Axis {
    std::int64_t count = 0;
    std::int64_t stride = 0;
  };

  void add_axis(std::int64_t count, std::int64_t stride);
  /// For an extent whose span meets this one's.
  [[nodiscard]] bool shares_a_byte(const Extent& other) const;
  [[nodiscard]] std::int64_t end() const { return begin_ + bytes_; }
  [[nodiscard]] std::int64_t widest_stride() const {
    return rank_ == 0 ? 0 : axes_[rank_ - 1].stride;
  }

  std::int64_t begin_ = 0;                   ///< The lowest address.
  std::int64_t bytes_ = 0;                   ///< From there to past the highest, gaps included.
  std::array<Axis, Dims::kMaxRank> axes_{};  ///< By rising stride, each of which is positive.
  std::size_t rank_ = 0;
};

}  // namespace blockjit
