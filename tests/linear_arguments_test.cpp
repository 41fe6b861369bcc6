// What a layer copies, and what it rejects.

#include <cmath>

#include "codegen/temporary_folder.hpp"
#include "tests/support/cast_case.hpp"
#include "tests/support/helpers.hpp"
#include "tests/support/linear_case.hpp"

namespace blockjit::test {
namespace {

constexpr ErrorCode kInvalid = ErrorCode::invalid_argument;

TEST(LinearSlices, AtBlockBoundariesReadTheCallersMemory) {
  for (const Format& format : {fp8_block(128, 128), fp8_row, mxfp4, nvfp4}) {
    TestLayer layer(format, 384, 384);
    layer.weights.n = {.begin = 128, .end = 256};
    layer.weights.k = {.begin = 256, .end = 384};
    const Linear linear(shared_runtime(), layer.weights, {.out = f32});

    const TestLayer other(format, 384, 384, 2);
    for (const auto matrix : {&TestOperand::values, &TestOperand::scales}) {
      (layer.operand.*matrix).fill([&](std::int64_t row, std::int64_t col) {
        return (other.operand.*matrix).bits(row, col);
      });
    }
    const GuardedMatrix in = bell_rows(bf16, 3, 128);
    EXPECT_TRUE(is_near(output_of(linear, in), expected_output(layer.weights, in)));
  }
}

TEST(LinearSpecs, AreEnoughToRunWithNoCompiling) {
  const TestLayer layer(nvfp4, 40, 64);
  const LinearOptions options{.quantize_input = true};
  const TemporaryFolder folder;
  RuntimeOptions cached = isolated_options();
  cached.cache_dir = folder.path();
  Runtime builder(cached);
  for (const Spec& spec : Linear(shared_runtime(), layer.weights, options).specs())
    builder.prewarm({spec});
  cached.jit = false;
  Runtime deployed(cached);
  const GuardedMatrix in = bell_rows(bf16, 70, 64, 0);
  EXPECT_TRUE(is_near(output_of(Linear(deployed, layer.weights, options), in, bf16),
                      expected_output(layer.weights, in, nvfp4)));
}

class LinearArguments : public testing::Test {
 protected:
  template <typename Spoil>
  testing::AssertionResult rejects(const char* text, const Spoil& spoil) {
    LinearWeights weights = layer.weights;
    spoil(weights);
    return fails_with(kInvalid, text, [&] { return Linear(shared_runtime(), weights, options); });
  }

  TestLayer layer{nvfp4, 40, 64};
  LinearOptions options;
};

TEST_F(LinearArguments, AMissingGlobalScaleIsAnError) {
  EXPECT_TRUE(rejects("linear: decode_scale and encode_scale are both missing",
                      [](LinearWeights& w) { w.decode_scale = {}; }));
  layer.weights.input_decode_scale = {};
  EXPECT_EQ(Linear(shared_runtime(), layer.weights).n(), 40);
  options.quantize_input = true;
  EXPECT_TRUE(rejects("input_decode_scale and input_encode_scale are both missing",
                      [](LinearWeights& /*w*/) {}));
}

TEST_F(LinearArguments, SoIsOneThatIsDoubledOutOfRangeOrOutOfPlace) {
  EXPECT_TRUE(rejects("are both given", [](LinearWeights& w) { w.encode_scale = w.decode_scale; }));
  for (const float bad : {-1.0F, NAN, INFINITY}) {
    EXPECT_TRUE(rejects("must be from 2^-118 to 2^118",
                        [&](LinearWeights& w) { w.decode_scale = {&bad, f32, {}}; }));
  }
  const TestLayer mx(mxfp4, 40, 64);
  EXPECT_TRUE(
      rejects("decode_scale is given, but mxfp4 has no global scale", [&](LinearWeights& w) {
        w.format = mxfp4;
        w.scales = mx.weights.scales;
      }));
}

TEST_F(LinearArguments, BadTensorsAndSlicesAreNamed) {
  EXPECT_TRUE(rejects("but must be quantized", [](LinearWeights& w) { w.format = bf16; }));
  EXPECT_TRUE(rejects("codes has dtype e2m1", [](LinearWeights& w) { w.format = fp8_row; }));
  EXPECT_TRUE(rejects("linear: codes", [](LinearWeights& w) { w.codes = {}; }));
  EXPECT_TRUE(rejects("scales has shape [40, 2]",
                      [](LinearWeights& w) { w.scales = {w.scales.data(), e4m3, {40, 2}}; }));
  EXPECT_TRUE(rejects("bias has shape [39]",
                      [](LinearWeights& w) { w.bias = {w.bias.data(), bf16, {39}}; }));
  EXPECT_TRUE(rejects("n is from 8 to 41", [](LinearWeights& w) { w.n = {8, 41}; }));
  EXPECT_TRUE(rejects("k is from 16 to 16", [](LinearWeights& w) { w.k = {16, 16}; }));
  EXPECT_TRUE(rejects("cut only at multiples of 16", [](LinearWeights& w) { w.k = {8, 40}; }));
  options.in = e4m3;
  EXPECT_TRUE(rejects("in is e4m3", [](LinearWeights& /*w*/) {}));
}

TEST_F(LinearArguments, FusedPartsShareTheirK) {
  const TestLayer longer(nvfp4, 40, 128);
  EXPECT_TRUE(fails_with(kInvalid, "parts[1].k is 128 long, but parts[0]'s is 64", [&] {
    return Linear::fused(shared_runtime(), {layer.weights, longer.weights});
  }));
  EXPECT_TRUE(fails_with(kInvalid, "no parts", [] { return Linear::fused(shared_runtime(), {}); }));
}

TEST_F(LinearArguments, ABadCallWritesNothing) {
  const Linear linear(shared_runtime(), layer.weights, {.quantize_input = true, .m = {1, 4}});
  const GuardedMatrix out(bf16, 5, 40);
  const GuardedMatrix in = bell_rows(bf16, 5, 64);
  const auto rows = [](const GuardedMatrix& matrix, std::int64_t count) {
    return TensorView(const_cast<void*>(matrix.view().data()), bf16, {count, matrix.cols()});
  };
  const auto call_fails = [&](const char* text, const LinearArgs& args) {
    return fails_with(kInvalid, text, [&] { linear(args); });
  };
  char small = 0;
  EXPECT_TRUE(call_fails("M is 5, but this layer", {.in = in.view(), .out = out.view()}));
  EXPECT_TRUE(call_fails("out has shape [3, 40]", {.in = rows(in, 2), .out = rows(out, 3)}));
  EXPECT_TRUE(
      call_fails("in has dtype f32", {.in = bell_rows(f32, 2, 64).view(), .out = rows(out, 2)}));
  EXPECT_TRUE(call_fails(
      "but M=2 needs",
      {.in = rows(in, 2), .out = rows(out, 2), .workspace = {.data = &small, .bytes = 1}}));
  EXPECT_TRUE(fails_with(kInvalid, "the layer is empty", [] { Linear()({}); }));
  linear({.in = rows(in, 0), .out = rows(out, 0)});
  EXPECT_TRUE(out.is_untouched());
}

}  // namespace
}  // namespace blockjit::test
