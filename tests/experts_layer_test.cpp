// `Experts`, against each expert's own layers in float64.

#include <deque>

#include "runtime/ops/gemm/reference.hpp"
#include "tests/support/helpers.hpp"
#include "tests/support/linear_case.hpp"
#include "tests/support/stack_case.hpp"

namespace blockjit::test {
namespace {

constexpr std::int64_t kHidden = 64;
constexpr std::int64_t kInner = 96;
constexpr std::int64_t kTokens = 3;
const std::vector<std::int64_t> kIds{2, 0, 1, 1, -1, 2};

/// Three experts, each of whose layers has its own scales.
struct Model {
  explicit Model(const Format& format)
      : in(f32, kTokens, kHidden, Spacing::dense, Flush::end, random) {
    while (experts.size() < 3) {
      experts.push_back({{layer(format, kInner, kHidden), layer(format, kInner, kHidden)},
                         layer(format, kHidden, kInner)});
    }
  }

  LinearWeights layer(const Format& format, std::int64_t n, std::int64_t k) {
    TestLayer& made = layers.emplace_back(format, n, k, layers.size());
    made.decode_scale *= static_cast<float>(1 + layers.size() % 4);
    if (k == kInner) made.input_decode_scale *= static_cast<float>(layers.size());
    return made.weights;
  }

  [[nodiscard]] std::vector<double> expected(const std::optional<Format>& quantized_to) const {
    std::vector<double> out(kTokens * kHidden);
    for (std::size_t slot = 0; slot < kIds.size(); ++slot) {
      if (kIds[slot] < 0) continue;
      const ExpertWeights& expert = experts[kIds[slot]];
      const auto gate = expected_output(expert.gate_up[0], in.values, quantized_to);
      const auto up = expected_output(expert.gate_up[1], in.values, quantized_to);
      const auto token = static_cast<std::int64_t>(slot / 2);
      GuardedMatrix inner(f32, 1, kInner);
      for (std::int64_t col = 0; col < kInner; ++col) {
        const std::int64_t at = token * kInner + col;
        inner.set(0, col, reference::gate(Gate::silu, {}, gate[at], up[at]));
      }
      const auto down = expected_output(expert.down, inner, quantized_to);
      for (std::int64_t col = 0; col < kHidden; ++col)
        out[token * kHidden + col] += weights.at(slot) * down[col];
    }
    return out;
  }

  [[nodiscard]] GuardedMatrix through(const Experts& built) const {
    GuardedMatrix out(f32, kTokens, kHidden);
    const GuardedBytes room(built.workspace_bytes(kTokens), Flush::end);
    built({.in = in.values.view(),
           .ids = {kIds.data(), int64, {kTokens, 2}},
           .weights = {weights.data(), f32, {kTokens, 2}},
           .out = out.view(),
           .workspace = {room.bytes().data(), room.bytes().size()}});
    return out;
  }

  std::mt19937_64 random{1};
  TestOperand in;
  std::array<float, 6> weights{0.5F, 0.25F, 1, 2, 9, 0.75F};
  std::deque<TestLayer> layers;
  std::vector<ExpertWeights> experts;
};

// Gate's 96 rows end inside a block of 128, and by tensor each half has a scale of its own.
TEST(ExpertsLayer, SeparateLayersKeepTheirOwnScales) {
  for (const Format& format :
       {fp8_block(128, 128), fp8_tensor, nvfp4, mxfp4.with_layout(ScaleLayout::swizzled)}) {
    const Model model(format);
    const Experts layer(shared_runtime(), model.experts, {.top_k = 2, .in = f32});
    EXPECT_TRUE(is_near(model.through(layer), model.expected({}))) << to_string(format);
  }
}

TEST(ExpertsLayer, ItCanQuantizeBothInputs) {
  for (const auto& [format, input] :
       {std::pair{fp8_block(32, 32), fp8_block(1, 32)}, {nvfp4, nvfp4}}) {
    const Model model(format);
    const Experts layer(shared_runtime(), model.experts,
                        {.top_k = 2, .in = f32, .quantize_input = true});
    EXPECT_TRUE(is_near(model.through(layer), model.expected(input))) << to_string(format);
    EXPECT_EQ(layer.specs().size(), 2);
  }
}

TEST(ExpertsLayer, Int8InputsIgnoreTheStoredInputScales) {
  for (const Format& format : {nvfp4, mxfp4}) {
    const Model model(format);
    const Experts layer(shared_runtime(), model.experts,
                        {.top_k = 2, .in = f32, .int8_input = true});
    EXPECT_TRUE(is_near(model.through(layer), model.expected(int8_block))) << to_string(format);
  }
}

TEST(ExpertsLayer, TheOutputsOfTensorParallelRanksSumToTheWhole) {
  const Model model(fp8_block(128, 128));
  std::vector<double> rest = model.expected({});
  std::optional<GuardedMatrix> last;
  for (const Slice part : {Slice{0, 32}, Slice{32, kInner}}) {
    std::vector<ExpertWeights> own = model.experts;
    for (ExpertWeights& expert : own)
      expert.gate_up[0].n = expert.gate_up[1].n = expert.down.k = part;
    if (last) std::ranges::transform(rest, values_of(*last), rest.begin(), std::minus{});
    last = model.through(Experts(shared_runtime(), own, {.top_k = 2, .in = f32}));
  }
  EXPECT_TRUE(last && is_near(*last, rest));
}

TEST(ExpertsLayer, AnExpertThatIsUnlikeTheOthersIsNamed) {
  const auto rejects = [](const char* text, const auto& change) {
    Model model(mxfp4);
    change(model);
    return fails_with(ErrorCode::invalid_argument, text,
                      [&] { return Experts(shared_runtime(), model.experts, {.top_k = 2}); });
  };
  EXPECT_TRUE(rejects("there are no experts", [](Model& model) { model.experts.clear(); }));
  EXPECT_TRUE(rejects("experts[2].down is 64x96 in mxfp8", [](Model& model) {
    model.experts[2].down = model.layer(mxfp8, kHidden, kInner);
  }));
  EXPECT_TRUE(rejects("experts[1].gate_up has 1 layers",
                      [](Model& model) { model.experts[1].gate_up.pop_back(); }));
  EXPECT_TRUE(rejects("gate and up must together be 192x64, not 96x64", [](Model& model) {
    for (ExpertWeights& expert : model.experts) expert.gate_up.pop_back();
  }));
}

}  // namespace
}  // namespace blockjit::test
