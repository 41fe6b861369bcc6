// How a composite call cuts its rows into passes, and its scratch into arrays.
#pragma once

#include <cstdint>
#include <span>

#include "codegen/ops/gemm.hpp"
#include "codegen/stage.hpp"
#include "templates/common/epilogue_block.hpp"

namespace blockjit {

/// Hands out aligned parts of scratch, in order. With no memory it only adds up their sizes, so one
/// constructor says both how much a call needs and where each array lies.
class Carver {
 public:
  explicit Carver(void* memory = nullptr) : memory_(static_cast<std::byte*>(memory)) {}

  /// Their values are whatever the memory held.
  template <typename Item>
  std::span<Item> array(std::int64_t count) {
    const std::int64_t offset = used_;
    used_ += round_up(count * static_cast<std::int64_t>(sizeof(Item)), kScratchAlignment);
    if (memory_ == nullptr) return {};
    return {reinterpret_cast<Item*>(memory_ + offset), static_cast<std::size_t>(count)};
  }

  /// Each row takes an odd number of cache lines, so that a column's rows are in different sets.
  RawMatrix matrix(DType type, std::int64_t rows, std::int64_t cols) {
    const std::int64_t lines = ceil_div(bytes_of(type, cols), kScratchAlignment) | 1;
    return {.data = array<std::byte>(rows * lines * kScratchAlignment).data(),
            .row_stride = lines * kScratchAlignment,
            .col_stride = byte_size(type)};
  }

  /// For an `EpilogueBlock`.
  RawMatrix floats(std::int64_t rows, std::int64_t cols) {
    return matrix(f32, rows, cols + common::kSpareFloats);
  }

  [[nodiscard]] std::int64_t used() const { return used_; }

 private:
  std::byte* memory_;
  std::int64_t used_ = 0;
};

/// Consecutive rows that one group's weights multiply.
struct GroupRows {
  std::int32_t group = 0;
  std::int32_t rows = 0;
  std::int32_t first = 0;          ///< Among the rows of the call.
  std::int32_t first_in_pass = 0;  ///< Among those of the pass, which has no gaps.
};

/// The groups whose rows go through a call's stages together.
struct GroupPass {
  std::span<const GroupRows> groups;
  std::int64_t rows = 0;
};

/// The most that one pass holds, in a call of `call_rows`.
struct PassLimits {
  PassLimits(std::int64_t call_rows, std::int64_t call_groups)
      : rows(std::min(call_rows, kCompositePassRows)), groups(std::min(rows, call_groups)) {}

  std::int64_t rows;
  std::int64_t groups;
};

/// Collects groups into passes, and calls `run(pass)` for each. It cuts a group only if that has
/// more rows than a pass, so one group's results never depend on the others.
template <typename Run>
class PassBuilder {
 public:
  /// `room` must hold `PassLimits::groups`.
  PassBuilder(std::span<GroupRows> room, const Run& run) : room_(room), run_(run) {}

  void add(std::int64_t group, std::int64_t first, std::int64_t count) {
    for (std::int64_t done = 0; done < count; done += kCompositePassRows) {
      const std::int64_t rows = std::min(count - done, kCompositePassRows);
      if (rows_ + rows > kCompositePassRows) finish();
      room_[groups_++] = {.group = static_cast<std::int32_t>(group),
                          .rows = static_cast<std::int32_t>(rows),
                          .first = static_cast<std::int32_t>(first + done),
                          .first_in_pass = static_cast<std::int32_t>(rows_)};
      rows_ += rows;
    }
  }

  void finish() {
    if (groups_ != 0) run_(GroupPass{room_.first(groups_), rows_});
    groups_ = 0;
    rows_ = 0;
  }

 private:
  std::span<GroupRows> room_;
  const Run& run_;
  std::size_t groups_ = 0;
  std::int64_t rows_ = 0;
};

}  // namespace blockjit
