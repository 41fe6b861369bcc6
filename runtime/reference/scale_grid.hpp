#pragma once

#include <cstdint>

#include <blockjit/tensor_view.hpp>

namespace blockjit::reference {

/// Where the scale of block (r, c) lies in a swizzled buffer whose grid has `cols` columns.
std::int64_t swizzled_offset(ScaleLayout layout, std::int64_t r, std::int64_t c, std::int64_t cols);

/// The scales of a matrix that has `k` columns, or of a stack of them.
struct Grid {
  Format format;
  TensorView scales;
  std::int64_t k = 0;

  [[nodiscard]] std::int64_t rows(std::int64_t m) const {
    return (m - 1) / format.block_rows() + 1;
  }
  [[nodiscard]] std::int64_t cols() const { return (k - 1) / format.block_cols() + 1; }
  [[nodiscard]] bool swizzled() const;
  /// The scales that a swizzled matrix of `m` rows takes, padding included.
  [[nodiscard]] std::int64_t padded_size(std::int64_t m) const;

  /// In elements from the start of the view.
  [[nodiscard]] std::int64_t offset(std::int64_t r, std::int64_t c) const;
  /// What to add to that for one matrix of a stack, where each has `m` rows.
  [[nodiscard]] std::int64_t start(std::int64_t matrix, std::int64_t m) const;
};

}  // namespace blockjit::reference
