#pragma once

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
  static Extent of(const void* data, std::size_t bytes);

  /// Makes `count` copies of it, `stride` bytes apart. The stride may be zero or negative.
  void repeat(std::int64_t count, std::int64_t stride);

  /// It allocates nothing, and takes constant time unless the two interleave.
  [[nodiscard]] bool overlaps(const Extent& other) const;

 private:
  struct Axis {
    std::int64_t count = 0;
    std::int64_t stride = 0;
  };

  [[nodiscard]] std::int64_t widest_stride() const {
    return rank_ == 0 ? 0 : axes_[rank_ - 1].stride;
  }

  std::int64_t begin_ = 0;                   ///< The lowest address.
  std::int64_t bytes_ = 0;                   ///< From there to past the highest, gaps included.
  std::array<Axis, Dims::kMaxRank> axes_{};  ///< By rising stride, each of which is positive.
  std::size_t rank_ = 0;
};

}  // namespace blockjit
