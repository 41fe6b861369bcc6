#include "runtime/base/extent.hpp"

#include <algorithm>
#include <cstdlib>

namespace blockjit {

void Extent::add_axis(std::int64_t count, std::int64_t stride) {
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

// Each level of the recursion removes an axis, or swaps the two once.
bool Extent::shares_a_byte(const Extent& other) const {
  if (widest_stride() < other.widest_stride()) return other.shares_a_byte(*this);
  if (rank_ == 0) return true;

  // Tries those slices along the widest stride that reach into the other's span.
  Extent slice = *this;
  const auto [count, stride] = axes_[--slice.rank_];
  slice.bytes_ -= (count - 1) * stride;
  std::int64_t index = std::max<std::int64_t>((other.begin_ - begin_ - slice.bytes_) / stride, 0);
  for (; index < count && begin_ + index * stride < other.end(); ++index) {
    slice.begin_ = begin_ + index * stride;
    if (slice.overlaps(other)) return true;
  }
  return false;
}

}  // namespace blockjit
