#include "runtime/ops/gemm/reference.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "runtime/reference/elements.hpp"
#include "runtime/reference/scale_grid.hpp"

namespace blockjit::reference {
namespace {

double element(const TensorView& view, std::int64_t offset) {
  return decode(view.dtype(), load_bits(view.dtype(), view.data(), offset));
}

/// Element (i, j) of a matrix, element i of a vector, or a scalar. An extent of 1 repeats.
double at(const TensorView& view, std::int64_t i, std::int64_t j = 0) {
  std::int64_t offset = 0;
  for (std::size_t dim = 0; dim < view.shape().size(); ++dim) {
    if (view.shape()[dim] > 1) offset += (dim == 0 ? i : j) * view.strides()[dim];
  }
  return element(view, offset);
}

double scale_at(const Format& format, const Operand& matrix, std::int64_t r, std::int64_t c) {
  const Grid grid{.format = format, .scales = matrix.scales(), .k = matrix.values().shape()[1]};
  return element(grid.scales, grid.offset(r, c));
}

}  // namespace

Indices sample(std::int64_t count, std::int64_t most) {
  const std::int64_t taken = std::min(count, most);
  Indices indices(taken);
  for (std::int64_t i = 1; i < taken; ++i) indices[i] = i * (count - 1) / (taken - 1);
  return indices;
}

std::vector<double> dequantize_row(const Format& format, const Operand& matrix, std::int64_t row) {
  std::vector<double> values(matrix.values().shape()[1]);
  double scale = 1;
  for (std::int64_t k = 0; k < std::ssize(values); ++k) {
    if (format.scaled() && k % format.block_cols() == 0) {
      scale = scale_at(format, matrix, row / format.block_rows(), k / format.block_cols());
    }
    values[k] = at(matrix.values(), row, k) * scale;
  }
  return values;
}

std::vector<double> gemm(const GemmSpec& spec, const GemmArgs& args, const Indices& rows,
                         const Indices& cols) {
  std::vector<std::vector<double>> a;
  for (const std::int64_t row : rows) a.push_back(dequantize_row(spec.a, args.a, row));

  std::vector<double> out(rows.size() * cols.size());
  for (std::size_t j = 0; j < cols.size(); ++j) {
    const std::vector<double> b = dequantize_row(spec.b, args.b, cols[j]);
    const double alpha = args.alpha ? at(args.alpha, cols[j]) : 1;
    const double bias = args.bias ? at(args.bias, cols[j]) : 0;
    for (std::size_t i = 0; i < rows.size(); ++i) {
      out[i * cols.size() + j] =
          alpha * std::inner_product(b.begin(), b.end(), a[i].begin(), 0.0) + bias;
    }
  }
  return out;
}

std::vector<double> read(const TensorView& matrix, const Indices& rows, const Indices& cols) {
  std::vector<double> values;
  for (const std::int64_t row : rows) {
    for (const std::int64_t col : cols) values.push_back(at(matrix, row, col));
  }
  return values;
}

double relative_error(const std::vector<double>& actual, const std::vector<double>& expected) {
  double difference = 0;
  double norm = 0;
  for (std::size_t i = 0; i < expected.size(); ++i) {
    difference += (actual.at(i) - expected[i]) * (actual.at(i) - expected[i]);
    norm += expected[i] * expected[i];
  }
  return difference == 0 ? 0 : std::sqrt(difference / norm);
}

double tolerance(DType out) {
  constexpr double kSums = 1e-5;
  if (out == f16) return kSums + 0x1p-11;
  return out == bf16 ? kSums + 0x1p-8 : kSums;
}

}  // namespace blockjit::reference
