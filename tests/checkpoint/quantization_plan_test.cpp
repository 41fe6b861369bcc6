// `plan_quantization`. tests/python/test_from_pretrained.py compares whole models that follow its
// plans with what `convert` writes.

#include <blockjit/convert.hpp>

#include "tests/checkpoint/fixture.hpp"

namespace blockjit::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pair;
using testing::ThrowsMessage;

TEST(PlanQuantization, LayersThatEnginesFuseShareAScaleAndOthersAreLeftAlone) {
  std::vector<QuantizationPlan::Tensor> tensors;
  for (const std::string layer : {"a.k_proj", "a.o_proj", "a.q_proj", "a.v_proj", "lm_head"})
    tensors.push_back({layer + ".weight", "BF16", {8, 32}});
  const QuantizationPlan plan = plan_quantization(
      R"({"model_type": "llama"})", tensors,
      {.to = nvfp4, .only = {{"a.k_proj.weight", "a.o_proj.weight", "a.q_proj.weight"}}});
  ASSERT_EQ(plan.layers.size(), 3);
  EXPECT_EQ(plan.layers[0].scale_groups, plan.layers[2].scale_groups);
  EXPECT_NE(plan.layers[0].scale_groups, plan.layers[1].scale_groups);
  EXPECT_EQ(plan.layers[0].tensors[0].name, "a.k_proj.weight_packed");
  EXPECT_EQ(plan.layers[0].tensors[0].shape, (Shape{8, 16}));
  EXPECT_THAT(plan.left_alone, ElementsAre(Pair("a.v_proj.weight", "skipped"),
                                           Pair("lm_head.weight", "output head")));
  EXPECT_EQ(json::parse(plan.config_entry)["ignore"], json({"a.v_proj", "lm_head"}));
}

TEST(PlanQuantization, RefusesWhatItCannotPlan) {
  const auto planning = [](const char* config, const char* dtype, const Format& to) {
    return [=] { plan_quantization(config, {{"a.qkv_proj.weight", dtype, {384, 128}}}, {to}); };
  };
  EXPECT_THAT(planning("{}", "BF16", bf16), ThrowsMessage<Error>(HasSubstr("to is bf16")));
  EXPECT_THAT(planning("{}", "F8_E4M3", nvfp4), ThrowsMessage<Error>(HasSubstr("already")));
  EXPECT_THAT(planning(R"({"attention_projection_layout": "fused_qkv", "num_key_value_heads": 2})",
                       "BF16", fp8_block(128, 128)),
              ThrowsMessage<Error>(HasSubstr("slices of 192 rows")));
}

}  // namespace
}  // namespace blockjit::test
