#include "runtime/ops/gemm/reference.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "runtime/ops/quantize/reference.hpp"
#include "runtime/reference/elements.hpp"
#include "runtime/reference/scale_grid.hpp"

namespace blockjit::reference {
namespace {

double element(const TensorView& view, std::int64_t offset) {
  return decode(view.dtype(), load_bits(view.dtype(), view.data(), offset));
}

double scale_at(const Format& format, const Operand& matrix, std::int64_t r, std::int64_t c) {
  const Grid grid{.format = format, .scales = matrix.scales(), .k = matrix.values().shape()[1]};
  return element(grid.scales, grid.offset(r, c));
}

/// `offset` counts elements.
TensorView part_of(const TensorView& view, std::int64_t offset, const Dims& shape,
                   const Dims& strides) {
  const std::int64_t bytes = offset * traits(view.dtype()).bits / 8;
  return {static_cast<const std::byte*>(view.data()) + bytes, view.dtype(), shape, strides};
}

TensorView slice(const TensorView& stack, std::int64_t index) {
  const auto rest = [](const Dims& dims) { return Dims(std::span(dims.begin() + 1, dims.end())); };
  return part_of(stack, index * stack.strides()[0], rest(stack.shape()), rest(stack.strides()));
}

Operand matrix_of(const GemmSpec& spec, const Operand& stack, std::int64_t group) {
  if (!spec.b.scaled()) return slice(stack.values(), group);
  const Grid grid{.format = spec.b, .scales = stack.scales(), .k = spec.k};
  return {slice(stack.values(), group),
          grid.swizzled()
              ? part_of(grid.scales, grid.start(group, spec.n), {grid.padded_size(spec.n)}, {})
              : slice(grid.scales, group)};
}

}  // namespace

double at(const TensorView& view, std::int64_t i, std::int64_t j) {
  std::int64_t offset = 0;
  for (std::size_t dim = 0; dim < view.shape().size(); ++dim) {
    if (view.shape()[dim] > 1) offset += (dim == 0 ? i : j) * view.strides()[dim];
  }
  if (view.dtype() == int32) return static_cast<const std::int32_t*>(view.data())[offset];
  if (view.dtype() == int64)
    return static_cast<double>(static_cast<const std::int64_t*>(view.data())[offset]);
  return element(view, offset);
}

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

GemmArgs group_args(const GemmSpec& spec, const GemmArgs& args, std::int64_t group,
                    std::vector<float>& alphas) {
  GemmArgs dense{.a = args.a, .b = args.b, .bias = args.bias};
  if (spec.groups) dense.b = matrix_of(spec, args.b, group);
  if (spec.groups && args.bias) dense.bias = slice(args.bias, group);
  if (!args.alpha) return dense;
  const Dims& shape = args.alpha.shape();
  const bool is_pair = shape.size() == (spec.groups ? 2U : 1U) && shape[shape.size() - 1] == 2;
  alphas.clear();
  for (std::int64_t col = 0; col < spec.n; ++col) {
    const std::int64_t half = spec.gate == Gate::gpt_oss ? col % 2 : 2 * col / spec.n;
    const std::int64_t index = is_pair ? half : col;
    alphas.push_back(
        static_cast<float>(spec.groups ? at(args.alpha, group, index) : at(args.alpha, index)));
  }
  dense.alpha = {alphas.data(), f32, {spec.n}};
  return dense;
}

double gate(Gate kind, std::optional<float> limit, double g, double u) {
  if (kind == Gate::gpt_oss && !limit) limit = 7;
  if (limit) {
    g = std::min<double>(g, *limit);
    u = std::clamp<double>(u, -*limit, *limit);
  }
  if (kind == Gate::silu) return g / (1 + std::exp(-g)) * u;
  if (kind == Gate::gpt_oss) return g / (1 + std::exp(-1.702 * g)) * (u + 1);
  if (kind == Gate::gelu) return g * std::erfc(-g / std::numbers::sqrt2) / 2 * u;
  const double inside = std::sqrt(2 / std::numbers::pi) * (g + 0.044715 * g * g * g);
  return g * (1 + std::tanh(inside)) / 2 * u;
}

std::vector<double> rounded(const Format& format, const std::vector<double>& row,
                            float encode_scale) {
  std::vector<double> values = row;
  if (!format.scaled()) {
    for (double& value : values) value = decode(format.element(), encode(format.element(), value));
    return values;
  }
  const std::int64_t cols = std::ssize(row);
  const Format in_rows = format.with_layout(ScaleLayout::rowmajor);
  const std::vector<float> floats(row.begin(), row.end());
  std::vector<std::byte> codes(cols);
  std::vector<float> scales(cols);  // Room for any type.
  const Operand out{{codes.data(), format.element(), {1, cols}},
                    {scales.data(), format.scale_type(), {1, Grid{in_rows, {}, cols}.cols()}}};
  QuantizeArgs args{.in = {floats.data(), f32, {1, cols}}, .out = out};
  if (in_rows == nvfp4) args.encode_scale = {&encode_scale, f32, {}};
  quantize({.k = cols, .in = f32, .out = in_rows}, args);
  return dequantize_row(in_rows, out, 0);
}

std::vector<std::vector<double>> output_rows(const GemmSpec& spec, const GemmArgs& args,
                                             std::int64_t group, const Indices& rows) {
  std::vector<float> alphas;
  const std::vector<double> sums =
      gemm(spec, group_args(spec, args, group, alphas), rows, sample(spec.n, spec.n));
  std::vector<std::vector<double>> all;
  for (auto row = sums.begin(); row != sums.end(); row += spec.n) {
    std::vector<double>& out = all.emplace_back(row, row + spec.n);
    if (spec.gate == Gate::none) continue;
    out.resize(spec.n / 2);
    for (std::int64_t col = 0; col < spec.n / 2; ++col) {
      out[col] = spec.gate == Gate::gpt_oss
                     ? gate(spec.gate, spec.limit, row[2 * col], row[2 * col + 1])
                     : gate(spec.gate, spec.limit, row[col], row[spec.n / 2 + col]);
    }
  }
  return all;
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

double error_beyond_rounding(const std::vector<double>& actual, const std::vector<double>& exact,
                             const std::vector<double>& rounded) {
  std::vector<double> moved = exact;
  for (std::size_t i = 0; i < exact.size(); ++i) {
    // In this order, `max` keeps a NaN.
    moved[i] += std::max(std::abs(actual[i] - exact[i]) - std::abs(rounded[i] - exact[i]), 0.0);
  }
  return relative_error(moved, exact);
}

double tolerance(DType out) {
  constexpr double kSums = 1e-5;
  if (out == f16) return kSums + 0x1p-11;
  return out == bf16 ? kSums + 0x1p-8 : kSums;
}

double tolerance_after(const Format& rounding) {
  return rounding.scaled() ? 0x1p-5 : tolerance(rounding.element());
}

}  // namespace blockjit::reference
