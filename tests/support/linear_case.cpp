#include "tests/support/linear_case.hpp"

#include <numeric>

#include "runtime/ops/gemm/reference.hpp"
#include "runtime/ops/quantize/reference.hpp"
#include "tests/support/cast_case.hpp"

namespace blockjit::test {
namespace {

double scalar_or_one(const TensorView& view) {
  return view ? *static_cast<const float*>(view.data()) : 1;
}

std::vector<std::vector<double>> input_rows(const LinearWeights& weights, const GuardedMatrix& in,
                                            const std::optional<Format>& quantized_to) {
  const Format format = quantized_to.value_or(in.view().dtype());
  const TestOperand quantized(format, in.rows(), in.cols(), Spacing::dense, Flush::end);
  const double decode_scale = format == nvfp4 ? scalar_or_one(weights.input_decode_scale) : 1;
  if (quantized_to) {
    const auto encode_scale = static_cast<float>(1 / decode_scale);
    reference::quantize(
        {.k = in.cols(), .in = in.view().dtype(), .out = format},
        {.in = in.view(),
         .out = quantized.operand(),
         .encode_scale = format == nvfp4 ? TensorView(&encode_scale, f32, {}) : TensorView()});
  }
  std::vector<std::vector<double>> rows(in.rows());
  for (std::int64_t row = 0; row < in.rows(); ++row) {
    rows[row] =
        reference::dequantize_row(format, quantized_to ? quantized.operand() : in.view(), row);
    for (double& value : rows[row]) value *= decode_scale;
  }
  return rows;
}

}  // namespace

TestLayer::TestLayer(const Format& format, std::int64_t n, std::int64_t k, std::uint64_t seed)
    : random(seed),
      operand(format, n, k, Spacing::dense, Flush::end, random),
      bias(bell_rows(bf16, 1, n, 0)),
      weights{.format = format,
              .codes = operand.values.view(),
              .scales = operand.operand().scales(),
              .bias = bias.vector()} {
  if (format.with_layout(ScaleLayout::rowmajor) != nvfp4) return;
  weights.decode_scale = {&decode_scale, f32, {}};
  weights.input_decode_scale = {&input_decode_scale, f32, {1}};
}

std::vector<double> expected_output(const LinearWeights& weights, const GuardedMatrix& in,
                                    const std::optional<Format>& quantized_to) {
  const Slice n = weights.n.value_or(Slice{.end = weights.codes.shape()[0]});
  const std::int64_t first_k = weights.k ? weights.k->begin : 0;
  const auto rows = input_rows(weights, in, quantized_to);
  const std::int64_t width = n.end - n.begin;
  std::vector<double> out(rows.size() * width);
  for (std::int64_t col = 0; col < width; ++col) {
    const auto row_of_weights =
        reference::dequantize_row(weights.format, {weights.codes, weights.scales}, n.begin + col);
    const double bias =
        weights.bias && first_k == 0 ? reference::read(weights.bias, {n.begin + col}, {0})[0] : 0;
    for (std::size_t row = 0; row < rows.size(); ++row) {
      const double sum = std::inner_product(rows[row].begin(), rows[row].end(),
                                            row_of_weights.begin() + first_k, 0.0);
      out[row * width + col] = sum * scalar_or_one(weights.decode_scale) + bias;
    }
  }
  return out;
}

GuardedMatrix output_of(const Linear& layer, const GuardedMatrix& in, DType out) {
  GuardedMatrix result(out, in.rows(), layer.n());
  const GuardedBytes workspace(layer.workspace_bytes(in.rows()), Flush::end);
  invoke(layer,
         {.in = in.view(),
          .out = result.view(),
          .workspace = {.data = workspace.bytes().data(), .bytes = workspace.bytes().size()}});
  return result;
}

std::vector<double> values_of(const GuardedMatrix& matrix) {
  return reference::read(matrix.view(), reference::sample(matrix.rows(), matrix.rows()),
                         reference::sample(matrix.cols(), matrix.cols()));
}

testing::AssertionResult is_near(const GuardedMatrix& out, const std::vector<double>& expected) {
  if (std::ssize(expected) != out.rows() * out.cols()) {
    return testing::AssertionFailure() << "the output has " << out.cols() << " columns";
  }
  const double error = reference::relative_error(values_of(out), expected);
  const double rounding = reference::tolerance(out.view().dtype()) - reference::tolerance(f32);
  if (error <= sum_tolerance() + rounding) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "the error is " << error;
}

}  // namespace blockjit::test
