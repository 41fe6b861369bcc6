#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <blockjit/spec.hpp>

namespace blockjit::measure {

struct RowError {
  std::int64_t row = 0;
  double error = 0;
};

/// The first row in which one matrix is further from another than `tolerance`, in relative 2-norms.
/// `pair_at(row, col)` gives the element of the matrix that is trusted, and then of the other.
template <typename PairAt>
std::optional<RowError> first_distant_row(std::int64_t rows, std::int64_t cols, double tolerance,
                                          const PairAt& pair_at) {
  struct Squares {
    double of_first = 0;
    double of_difference = 0;
  };
  std::vector<Squares> sums(rows);
  double mean = 0;
  for (std::int64_t row = 0; row < rows; ++row) {
    for (std::int64_t col = 0; col < cols; ++col) {
      const auto [first, second] = pair_at(row, col);
      sums[row].of_first += first * first;
      sums[row].of_difference += (second - first) * (second - first);
    }
    mean += sums[row].of_first / static_cast<double>(rows);
  }
  for (std::int64_t row = 0; row < rows; ++row) {
    // A short row may be near zero by chance, so it is measured against a typical one.
    const double error = std::sqrt(sums[row].of_difference / std::max(sums[row].of_first, mean));
    if (sums[row].of_difference != 0 && !(error <= tolerance)) return RowError{row, error};
  }
  return std::nullopt;
}

/// Compares the whole outputs of the variants that run one GEMM on the same data.
///
/// The reference is slow, so it checks only a sample of an output. A GPU's kernel can be wrong in
/// one tile alone, as when a barrier is missing, and a sample would seldom show that.
class Agreement {
 public:
  /// `out` is a dense matrix of the spec's plain output. The first is kept. A later one throws
  /// `wrong_result` if one of its rows is further from the first's than two results can be whose
  /// relative errors are within `tolerance`.
  void check(const GemmSpec& spec, const std::string& variant, std::span<const std::byte> out,
             double tolerance);

 private:
  std::string first_variant_;
  std::vector<std::byte> first_;
};

}  // namespace blockjit::measure
