// Experts that are stacked in one tensor, under any name and in either order.

#include "tests/checkpoint/layer_checks.hpp"
#include "tests/support/cast_case.hpp"

namespace blockjit::test {
namespace {

/// Two experts' matrices.
struct Stack {
  Stack(const Format& format, std::int64_t n, std::int64_t k, bool transposes)
      : experts{Weight(format, n, k, 1), Weight(format, n, k, 2)}, is_transposed(transposes) {}

  [[nodiscard]] RawTensor join(const RawTensor& first, const RawTensor& second) const {
    return is_transposed ? stacked({transposed(first), transposed(second)})
                         : stacked({first, second});
  }
  [[nodiscard]] RawTensor codes() const { return join(experts[0].codes, experts[1].codes); }
  [[nodiscard]] RawTensor scales() const { return join(experts[0].scales, experts[1].scales); }

  std::array<Weight, 2> experts;
  bool is_transposed;
};

class Stacks : public LayerChecks {
 protected:
  void expect_stack(const std::string& layer, const std::string& weight, const Stack& stack,
                    const DequantizeArgs& global = {}) const {
    const auto& [first, second] = stack.experts;
    EXPECT_EQ(converted().at(weight),
              stack.join(raw(first.plain(bf16, global)), raw(second.plain(bf16, global))));
    const Checkpoint::Layer listed = Checkpoint(src).layers().at(layer);
    EXPECT_EQ(listed.weight, weight);
    EXPECT_EQ(listed.transposed, stack.is_transposed);
    EXPECT_EQ(listed.n, first.operand.values.rows());
    expect_matrix(layer, 1, second.plain(f32, global));
  }
};

// In the second shapes gate and up are square, and in the third down is.
TEST_F(Stacks, GateAndDownTogetherShowTheOrderWhateverTheirNames) {
  write_scheme(R"({"weight_block_size": [16, 32]})");
  for (const auto& [hidden, inner] : {std::pair{40, 72}, {64, 32}, {48, 48}}) {
    for (const bool is_transposed : {false, true}) {
      for (const auto& [format, suffix, scales] : {std::tuple{fp8_block(16, 32), "", "_scale_inv"},
                                                   {fp8_row, ".weight", ".weight_scale"}}) {
        const Stack first(format, 2 * inner, hidden, is_transposed);
        const Stack second(format, hidden, inner, is_transposed);
        const std::string a = "moe.a";
        const std::string b = "moe.b";
        write_model({{a + suffix, first.codes()},
                     {a + scales, first.scales()},
                     {b + suffix, second.codes()},
                     {b + scales, second.scales()}});
        expect_stack(a, a + suffix, first);
        expect_stack(b, b + suffix, second);
      }
    }
  }
}

TEST_F(Stacks, ABiasOrTheHiddenSizeShowsTheOrderOfOneAlone) {
  const Stack stack(fp8_block(128, 128), 130, 40, true);
  const RawTensors tensors{{"experts.up_proj", stack.codes()},
                           {"experts.up_proj_scale_inv", stack.scales()}};
  write_model(
      with(tensors, {{"experts.up_proj_bias", {"BF16", {2, 130}, std::string(520, '\0')}}}));
  expect_stack("experts.up_proj", "experts.up_proj", stack);
  write_model(tensors);
  write_file(src / "config.json", R"({"text_config": {"hidden_size": 40}})");
  expect_stack("experts.up_proj", "experts.up_proj", stack);
}

TEST_F(Stacks, ModelOptsFp8IsTransposedAndHasAScaleForEachExpert) {
  const Stack stack(fp8_tensor, 40, 96, true);
  write_model({{"experts.down_proj", stack.codes()},
               {"experts.down_proj_weight_scale", reshaped(stack.scales(), {2})},
               {"experts.down_proj_input_scale", raw_scalar(2)}});
  expect_stack("experts.down_proj", "experts.down_proj", stack);
  EXPECT_EQ(converted().size(), 1);
}

// The second shape takes several tiles.
TEST_F(Stacks, ModelOptsNvfp4IsPackedAlongItsRows) {
  for (const auto& [n, k] : {std::pair{40, 96}, {33000, 144}}) {
    const Stack stack(nvfp4, n, k, true);
    write_model({{"experts.down_proj", stack.codes()},
                 {"experts.down_proj_weight_scale", stack.scales()},
                 {"experts.down_proj_weight_scale_2", raw_scalar(kDecodeScale)}});
    expect_stack("experts.down_proj", "experts.down_proj", stack, decoded);
  }
}

TEST_F(Stacks, ScalesThatFitBothSidesOfALoneSquareStackAreRefused) {
  const Stack stack(fp8_row, 32, 32, true);
  write_model({{"experts.w", stack.codes()},
               {"experts.w_weight_scale", reshaped(stack.scales(), {2, 32})}});
  EXPECT_TRUE(rejected(kUnsupported, "fits both the rows and the columns"));
}

TEST_F(Stacks, BlocksAlongTheOutputsDequantizeButMakeNoLinear) {
  const Stack stack(mxfp4, 40, 96, false);
  write_model(
      {{"experts.up_proj", stack.codes()}, {"experts.up_proj_weight_scale", stack.scales()}});
  write_file(src / "config.json", R"({"hidden_size": 40})");
  EXPECT_EQ(converted().at("experts.up_proj"),
            stacked({raw(stack.experts[0].plain()), raw(stack.experts[1].plain())}));
  EXPECT_TRUE(fails_with(kUnsupported, "has its blocks along its outputs",
                         [&] { return Checkpoint(src).weights("experts.up_proj", 0); }));
}

/// Each expert's matrices, and the same stacked.
struct PlainExperts {
  explicit PlainExperts(bool is_transposed) {
    for (const auto& [name, n, k] : {std::tuple{"gate_up_proj", 320, 96}, {"down_proj", 96, 160}}) {
      std::vector<RawTensor> matrices;
      for (const int expert : {0, 1}) {
        const RawTensor own = raw(bell_rows(bf16, n, k, 1 + 4 * expert));
        separate[std::to_string(expert) + "." + name + ".weight"] = own;
        matrices.push_back(is_transposed ? transposed(own) : own);
      }
      stacks[std::string("m.experts.") + name] = stacked(matrices);
    }
  }

  RawTensors separate;
  RawTensors stacks;
};

TEST_F(Stacks, EachExpertIsQuantizedAsItWouldBeAloneInEitherOrder) {
  for (const auto& [type, is_transposed] :
       {std::pair{"gemma4", false}, {"llama4", true}, {"gpt_oss", true}}) {
    const PlainExperts experts(is_transposed);
    write_file(src / "config.json", json{{"model_type", type}}.dump());
    for (const Format& to : {fp8_block(128, 128), nvfp4, mxfp4}) {
      const auto there_and_back = [&](const RawTensors& tensors) {
        const fs::path back = folder.path() / "back";
        write_model(tensors);
        static_cast<void>(converted({.to = to}));
        fs::remove_all(back);
        convert(shared_runtime(), dst, back, {.to = bf16});
        return read_shard(back / kModel);
      };
      const RawTensors alone = there_and_back(experts.separate);
      const RawTensors together = there_and_back(experts.stacks);
      for (const std::string name : {"gate_up_proj", "down_proj"}) {
        std::vector matrices{alone.at("0." + name + ".weight"), alone.at("1." + name + ".weight")};
        for (RawTensor& matrix : matrices) matrix = is_transposed ? transposed(matrix) : matrix;
        EXPECT_EQ(together.at("m.experts." + name), stacked(matrices)) << type << to_string(to);
        EXPECT_NO_THROW(static_cast<void>(Checkpoint(dst).weights("m.experts." + name, 1)));
      }
    }
  }
}

TEST_F(Stacks, GptOssInMxfp4HasItsOwnLayoutWhichHoldsOnlyExperts) {
  const RawTensor attention = raw(bell_rows(bf16, 32, 96));
  write_model(with(PlainExperts(true).stacks, {{"m.q_proj.weight", attention}}));
  write_file(src / "config.json", R"({"model_type": "gpt_oss"})");
  const RawTensors tensors = converted({.to = mxfp4});
  EXPECT_EQ(tensors.at("m.experts.down_proj_blocks").shape, (Shape{2, 96, 5, 16}));
  EXPECT_EQ(tensors.at("m.experts.down_proj_scales").shape, (Shape{2, 96, 5}));
  EXPECT_EQ(tensors.at("m.q_proj.weight"), attention);
}

TEST_F(Stacks, Fp8StacksBecomeFp4AsTheyWouldThroughF32) {
  for (const bool is_transposed : {false, true}) {
    const Stack gate_up(fp8_block(128, 128), 320, 96, is_transposed);
    const Stack down(fp8_block(128, 128), 96, 160, is_transposed);
    write_model({{"experts.gate_up_proj", gate_up.codes()},
                 {"experts.gate_up_proj_scale_inv", gate_up.scales()},
                 {"experts.down_proj", down.codes()},
                 {"experts.down_proj_scale_inv", down.scales()}});
    const RawTensors direct = converted({.to = nvfp4});
    write_model(converted({.to = f32}));
    EXPECT_EQ(direct, converted({.to = nvfp4}));
  }
}

TEST_F(Stacks, AConvolutionWithOneScaleKeepsItsShape) {
  const Weight weight(fp8_tensor, 6, 36);
  write_model({{"conv.weight", reshaped(weight.codes, {6, 4, 3, 3})},
               {"conv.weight_scale", reshaped(weight.scales, {})}});
  EXPECT_EQ(converted().at("conv.weight"), reshaped(raw(weight.plain()), {6, 4, 3, 3}));
}

}  // namespace
}  // namespace blockjit::test
