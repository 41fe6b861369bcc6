#pragma once

#include <algorithm>
#include <cstddef>
#include <span>

#include "codegen/sizes.hpp"
#include "runtime/posix.hpp"
#include "tools/measure/machine.hpp"

namespace blockjit::measure {

/// One copy is enough for a check.
enum class Copies { one, many };

/// Room for enough copies of some weights that, used in turn, they come from memory as a model's
/// layers do. Every contender's weights live in one of these, so all get the same kind of pages.
class Rotation {
 public:
  explicit Rotation(std::size_t copy_bytes, Copies copies = Copies::many)
      : stride_(round_up(static_cast<std::int64_t>(copy_bytes), kPageBytes)),
        copies_(copies == Copies::one
                    ? 1
                    : ceil_div(static_cast<std::int64_t>(rotation_bytes()), stride_)),
        memory_(static_cast<std::size_t>(stride_ * copies_)) {}

  [[nodiscard]] std::int64_t copies() const { return copies_; }
  [[nodiscard]] std::span<std::byte> copy(std::int64_t index) const {
    return memory_.bytes().subspan(index * stride_, stride_);
  }

  /// Fills every other copy from the first.
  void replicate() const {
    for (std::int64_t i = 1; i < copies_; ++i) std::ranges::copy(copy(0), copy(i).begin());
  }

  /// The index of the copy that was used longest ago.
  std::int64_t next() { return turn_ = (turn_ + 1) % copies_; }

 private:
  static constexpr std::int64_t kPageBytes = 4096;

  std::int64_t stride_;
  std::int64_t copies_;
  std::int64_t turn_ = 0;
  Mapping memory_;
};

}  // namespace blockjit::measure
