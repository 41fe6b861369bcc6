#include "runtime/base/extent.hpp"

#include <algorithm>
#include <cstdlib>

namespace blockjit {

Extent Extent::of(const void* data, std::size_t bytes) {
  // A workspace may claim any size, and sums of these must not overflow.
  constexpr std::size_t kMostBytes = std::size_t{1} << 61;
  Extent extent;
  extent.begin_ = reinterpret_cast<std::intptr_t>(data);
  extent.bytes_ = static_cast<std::int64_t>(std::min(bytes, kMostBytes));
  return extent;
}

void Extent::repeat(std::int64_t count, std::int64_t stride) {
  if (count == 1 || stride == 0) return;
  const Axis axis{.count = count, .stride = std::abs(stride)};
  const bool stays_one_run = rank_ == 0 && axis.stride <= bytes_;
  begin_ += std::min<std::int64_t>((count - 1) * stride, 0);
  bytes_ += (count - 1) * axis.stride;
  if (stays_one_run) return;
  std::size_t place = rank_++;
  for (; place > 0 && axes_[place - 1].stride > axis.stride; --place)
    axes_[place] = axes_[place - 1];
  axes_[place] = axis;
}

// NOLINTNEXTLINE(misc-no-recursion): each level removes an axis, or swaps the two once.
bool Extent::overlaps(const Extent& other) const {
  const std::int64_t other_end = other.begin_ + other.bytes_;
  if (std::max(begin_, other.begin_) >= std::min(begin_ + bytes_, other_end)) return false;
  if (widest_stride() < other.widest_stride()) return other.overlaps(*this);
  if (rank_ == 0) return true;

  // Tries those slices along the widest stride that reach into the other's span.
  Extent slice = *this;
  const auto [count, stride] = axes_[--slice.rank_];
  slice.bytes_ -= (count - 1) * stride;
  std::int64_t index = std::max<std::int64_t>((other.begin_ - begin_ - slice.bytes_) / stride, 0);
  for (; index < count && begin_ + index * stride < other_end; ++index) {
    slice.begin_ = begin_ + index * stride;
    if (slice.overlaps(other)) return true;
  }
  return false;
}

}  // namespace blockjit
