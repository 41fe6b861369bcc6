#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <fstream>
#include <span>

#include "codegen/sizes.hpp"
#include "runtime/base/posix.hpp"
#include "runtime/measure/gpu_stream.hpp"

namespace blockjit::measure {

/// Several times the last-level cache: data that rotates through this much comes from memory.
inline std::size_t rotation_bytes() {
  std::size_t kibibytes = 0;
  std::ifstream("/sys/devices/system/cpu/cpu0/cache/index3/size") >> kibibytes;
  return std::max(4 * (kibibytes << 10), std::size_t{256} << 20);
}

/// One copy is enough for a check.
enum class Copies { one, many };

/// Room for enough copies of some weights that, used in turn, they come from memory as a model's
/// layers do. Every contender's weights live in one of these, so all get the same kind of pages.
///
/// With a `gpu` the copies are in its memory, and the host has one more.
class Rotation {
 public:
  explicit Rotation(std::size_t copy_bytes, Copies copies = Copies::many, GpuStream* gpu = nullptr)
      : gpu_(gpu),
        bytes_(copy_bytes),
        stride_(round_up(static_cast<std::int64_t>(copy_bytes), kPageBytes)),
        copies_(copies == Copies::one ? 1 : enough_copies()),
        memory_(static_cast<std::size_t>(gpu == nullptr ? stride_ * copies_ : stride_)),
        // One copy has no padding, so that a memory checker sees an access past its end.
        gpu_memory_(gpu == nullptr ? nullptr : gpu->allocate(stride_ * (copies_ - 1) + bytes_)) {}

  [[nodiscard]] std::int64_t copies() const { return copies_; }
  [[nodiscard]] std::span<std::byte> copy(std::int64_t index) const {
    if (gpu_ != nullptr) return {gpu_memory_.get() + index * stride_, bytes_};
    return memory_.bytes().subspan(index * stride_, stride_);
  }

  /// The copy that the CPU reads and writes. Without a GPU, it is the first.
  [[nodiscard]] std::span<std::byte> host() const { return memory_.bytes().first(bytes_); }

  /// Fills every copy from the host's.
  void replicate() const {
    if (gpu_ == nullptr) {
      for (std::int64_t i = 1; i < copies_; ++i) std::ranges::copy(copy(0), copy(i).begin());
      return;
    }
    gpu_->upload(host(), copy(0).data());
    for (std::int64_t i = 1; i < copies_; ++i) gpu_->copy(copy(0), copy(i).data());
  }

  /// Fills the host's copy from the first, once the work that is queued has finished.
  void fetch() const {
    if (gpu_ != nullptr) gpu_->download(copy(0).data(), host());
  }

  /// The index of the copy that was used longest ago.
  std::int64_t next() { return turn_ = (turn_ + 1) % copies_; }

 private:
  static constexpr std::int64_t kPageBytes = 4096;
  /// A graph has a call for each copy, so smaller data is counted as this, and stays partly in L2.
  static constexpr std::int64_t kLeastGpuBytes = 1 << 20;

  [[nodiscard]] std::int64_t enough_copies() const {
    if (gpu_ == nullptr) return ceil_div(static_cast<std::int64_t>(rotation_bytes()), stride_);
    // A power of two, so that a graph that goes once round the longest rotation ends the others.
    return std::bit_ceil<std::uint64_t>(
        ceil_div(4 * gpu_->l2_bytes(), std::max(stride_, kLeastGpuBytes)));
  }

  GpuStream* gpu_;
  std::size_t bytes_;
  std::int64_t stride_;
  std::int64_t copies_;
  std::int64_t turn_ = 0;
  Mapping memory_;
  std::shared_ptr<std::byte> gpu_memory_;
};

}  // namespace blockjit::measure
