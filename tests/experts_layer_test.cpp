// `Experts`, against each expert's own layers in float64.

#include "tests/experts_model.hpp"
#include "tests/support/helpers.hpp"

namespace blockjit::test {
namespace {

using Model = ExpertsModel;
constexpr std::int64_t kHidden = Model::kHidden;
constexpr std::int64_t kInner = Model::kInner;

GuardedMatrix output_of(const Experts& layer, const Model& model) {
  GuardedMatrix out(f32, Model::kTokens, kHidden);
  const GuardedBytes room(layer.workspace_bytes(Model::kTokens), Flush::end);
  ExpertsLayerArgs args = model.args(out);
  args.workspace = {room.bytes().data(), room.bytes().size()};
  layer(args);
  return out;
}

// Gate's 96 rows end inside a block of 128, and by tensor each half has a scale of its own.
TEST(ExpertsLayer, SeparateLayersKeepTheirOwnScales) {
  for (const Format& format :
       {fp8_block(128, 128), fp8_tensor, nvfp4, mxfp4.with_layout(ScaleLayout::swizzled)}) {
    const Model model(format);
    const Experts layer(shared_runtime(), model.experts, {.top_k = 2, .in = f32});
    EXPECT_TRUE(is_near(output_of(layer, model), model.expected({}))) << to_string(format);
  }
}

TEST(ExpertsLayer, ItCanQuantizeBothInputs) {
  for (const auto& [format, input] :
       {std::pair{fp8_block(32, 32), fp8_block(1, 32)}, {nvfp4, nvfp4}}) {
    const Model model(format);
    const Experts layer(shared_runtime(), model.experts,
                        {.top_k = 2, .in = f32, .quantize_input = true});
    EXPECT_TRUE(is_near(output_of(layer, model), model.expected(input))) << to_string(format);
    EXPECT_EQ(layer.specs().size(), 2);
  }
}

TEST(ExpertsLayer, Int8InputsIgnoreTheStoredInputScales) {
  for (const Format& format : {nvfp4, mxfp4}) {
    const Model model(format);
    const Experts layer(shared_runtime(), model.experts,
                        {.top_k = 2, .in = f32, .int8_input = true});
    EXPECT_TRUE(is_near(output_of(layer, model), model.expected(int8_block))) << to_string(format);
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
    last = output_of(Experts(shared_runtime(), own, {.top_k = 2, .in = f32}), model);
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
  EXPECT_TRUE(rejects("experts[1].gate_up has 1 layer,",
                      [](Model& model) { model.experts[1].gate_up.pop_back(); }));
  EXPECT_TRUE(rejects("gate and up must together be 192x64, not 96x64", [](Model& model) {
    for (ExpertWeights& expert : model.experts) expert.gate_up.pop_back();
  }));
}

}  // namespace
}  // namespace blockjit::test
