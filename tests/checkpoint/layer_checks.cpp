#include "tests/checkpoint/layer_checks.hpp"

#include <algorithm>
#include <cmath>

#include "runtime/ops/dequantize/reference.hpp"
#include "tests/support/cast_case.hpp"
#include "tests/support/linear_case.hpp"

namespace blockjit::test {

RawTensor transposed(const RawTensor& matrix) {
  const std::int64_t rows = matrix.shape.at(0);
  const std::int64_t cols = matrix.shape.at(1);
  const std::int64_t size = std::ssize(matrix.bytes) / (rows * cols);
  RawTensor result{matrix.dtype, {cols, rows}, ""};
  for (std::int64_t col = 0; col < cols; ++col) {
    for (std::int64_t row = 0; row < rows; ++row) {
      result.bytes.append(matrix.bytes, (row * cols + col) * size, size);
    }
  }
  return result;
}

RawTensor swapped_nibbles(RawTensor codes) {
  for (char& byte : codes.bytes) {
    const auto pair = static_cast<std::uint8_t>(byte);
    byte = static_cast<char>(pair % 16 * 16 + pair / 16);
  }
  return codes;
}

// A tile is 32 lines of 16 bytes. Line i has four scales from each of rows i, i + 32, i + 64 and
// i + 96.
RawTensor swizzled(const RawTensor& scales) {
  const std::int64_t rows = scales.shape.at(0);
  const std::int64_t cols = scales.shape.at(1);
  RawTensor result{scales.dtype, {round_up(rows, 128), round_up(cols, 4)}, ""};
  for (std::int64_t top = 0; top < rows; top += 128) {
    for (std::int64_t left = 0; left < cols; left += 4) {
      for (std::int64_t byte = 0; byte < 512; ++byte) {
        const std::int64_t row = top + byte / 16 + byte % 16 / 4 * 32;
        const std::int64_t col = left + byte % 4;
        result.bytes += row < rows && col < cols ? scales.bytes[row * cols + col] : '\0';
      }
    }
  }
  return result;
}

RawTensor joined_rows(const std::vector<RawTensor>& matrices) {
  const RawTensor stack = stacked(matrices);
  return reshaped(stack, {stack.shape[0] * stack.shape[1], stack.shape[2]});
}

RawTensor text_tensor(const std::string& text) { return {"U8", {std::ssize(text)}, text}; }

RawTensors with(RawTensors tensors, const RawTensors& more) {
  for (const auto& [name, tensor] : more) tensors[name] = tensor;
  return tensors;
}

void LayerChecks::expect_layer(const Weight& weight, const DequantizeArgs& global) const {
  for (const DType to : {bf16, f16, f32}) {
    const GuardedMatrix plain = weight.plain(to, global);
    if (std::ranges::any_of(values_of(plain), [](double value) { return std::isinf(value); })) {
      EXPECT_TRUE(rejected(ErrorCode::invalid_argument, "too large for f16", {.to = to}));
    } else {
      EXPECT_EQ(converted({.to = to}), (RawTensors{{"x.weight", raw(plain)}}));
    }
  }
  const Checkpoint::Layer layer = Checkpoint(src).layers().at("x");
  EXPECT_EQ(to_string(layer.format), to_string(weight.format));
  EXPECT_EQ(layer.n, weight.operand.values.rows());
  EXPECT_EQ(layer.k, weight.operand.values.cols());
  expect_matrix("x", {}, weight.plain(f32, global));
}

void LayerChecks::expect_matrix(const std::string& layer, std::optional<std::int64_t> expert,
                                const GuardedMatrix& plain, double bias) const {
  const GuardedMatrix in = bell_rows(f32, 1, plain.cols());
  std::vector<double> expected(plain.rows(), bias);
  for (std::int64_t n = 0; n < plain.rows(); ++n) {
    for (std::int64_t k = 0; k < plain.cols(); ++k)
      expected[n] += in.value(0, k) * plain.value(n, k);
  }
  for (const auto read : {&Checkpoint::weights, &Checkpoint::read_weights}) {
    // Each outlives what it is made from.
    LinearWeights weights = (Checkpoint(src).*read)(layer, expert);
    const GuardedMatrix values(f32, plain.rows(), plain.cols());
    reference::dequantize({.k = plain.cols(), .in = weights.format, .out = f32},
                          {.in = {weights.codes, weights.scales},
                           .out = values.view(),
                           .decode_scale = weights.decode_scale,
                           .encode_scale = weights.encode_scale});
    EXPECT_EQ(raw(values), raw(plain));
    const Linear linear(shared_runtime(), std::exchange(weights, {}), {.in = f32});
    EXPECT_TRUE(is_near(output_of(linear, in), expected));
    std::vector<std::string> of_model;
    for (const Spec& spec : model_specs(src, {.a = f32, .out = f32})) {
      of_model.push_back(to_string(spec));
    }
    for (const Spec& spec : linear.specs())
      EXPECT_THAT(of_model, testing::Contains(to_string(spec)));
  }
}

}  // namespace blockjit::test
