// What quantize, dequantize and relayout reject.

#include <cmath>

#include "tests/support/cast_case.hpp"
#include "tests/support/helpers.hpp"

namespace blockjit::test {
namespace {

class CastArguments : public testing::Test {
 protected:
  /// Whether the call fails with this message once `spoil` has changed it, and writes nothing.
  template <typename Handle, typename Args, typename Spoil>
  testing::AssertionResult rejects(const Handle& kernel, Args args, const char* text,
                                   const Spoil& spoil) {
    spoil(args);
    const auto result = fails_with(ErrorCode::invalid_argument, text, [&] { kernel(args); });
    if (plain.is_untouched() && quantized.values.is_untouched() &&
        quantized.scales.is_untouched()) {
      return result;
    }
    return testing::AssertionFailure() << "something was written before: " << text;
  }

  template <typename Spoil>
  testing::AssertionResult quantize_rejects(const char* text, const Spoil& spoil) {
    return rejects(
        quantize,
        QuantizeArgs{.in = plain.view(), .out = quantized.operand(), .encode_scale = global}, text,
        spoil);
  }

  template <typename Spoil>
  testing::AssertionResult dequantize_rejects(const char* text, const Spoil& spoil) {
    return rejects(
        dequantize,
        DequantizeArgs{.in = quantized.operand(), .out = plain.view(), .decode_scale = global},
        text, spoil);
  }

  template <typename Spoil>
  testing::AssertionResult relayout_rejects(const char* text, const Spoil& spoil) {
    return rejects(
        relayout,
        RelayoutArgs{.in = {spare.data(), e4m3, {120, 4}}, .out = quantized.scales.vector()}, text,
        spoil);
  }

  const Format format = nvfp4.with_layout(ScaleLayout::swizzled);
  QuantizeKernel quantize =
      shared_runtime().compile(QuantizeSpec{.m = {1, 120}, .k = 64, .in = bf16, .out = format});
  DequantizeKernel dequantize =
      shared_runtime().compile(DequantizeSpec{.k = 64, .in = format, .out = bf16});
  RelayoutKernel relayout =
      shared_runtime().compile(RelayoutSpec{.k = 64, .in = nvfp4, .out = format});
  GuardedMatrix plain{bf16, 120, 64};
  TestOperand quantized{format, 120, 64, Spacing::dense, Flush::end};
  std::vector<std::uint8_t> spare = std::vector<std::uint8_t>(1 << 16);
  float scale = 1;
  TensorView global{&scale, f32, {}};
};

TEST_F(CastArguments, AScaleBufferOfTheWrongSizeGetsTheRightOne) {
  const Operand unpadded{quantized.values.view(), {spare.data(), e4m3, {120, 4}}};
  constexpr const char* kNeeds = "a 120x64 matrix in nvfp4:swizzled needs 512 scales";
  EXPECT_TRUE(quantize_rejects(kNeeds, [&](auto& args) { args.out = unpadded; }));
  EXPECT_TRUE(dequantize_rejects(kNeeds, [&](auto& args) { args.in = unpadded; }));
  EXPECT_TRUE(relayout_rejects(kNeeds, [&](auto& args) { args.out = {&spare[999], e4m3, {480}}; }));
  EXPECT_TRUE(relayout_rejects("in has shape [120, 5], but a 120x64 matrix in nvfp4 needs [120, 4]",
                               [&](auto& args) { args.in = {spare.data(), e4m3, {120, 5}}; }));
  EXPECT_TRUE(relayout_rejects("a stack of 2 120x64 matrices in nvfp4:swizzled needs 1024 scales",
                               [&](auto& args) { args.in = {spare.data(), e4m3, {2, 120, 4}}; }));
}

TEST_F(CastArguments, Fp4ViewsCountElementsAndHoldWholeBytes) {
  const auto codes = [&](Dims shape, Dims strides) {
    return [=, this](auto& args) {
      args.in = {{spare.data(), e2m1, shape, strides}, args.in.scales()};
    };
  };
  EXPECT_TRUE(dequantize_rejects("count elements, not bytes", codes({120, 32}, {})));
  EXPECT_TRUE(dequantize_rejects("two to a byte", codes({120, 64}, {65, 1})));
  EXPECT_TRUE(dequantize_rejects("two to a byte", codes({120, 64}, {1, 120})));
}

TEST_F(CastArguments, Nvfp4NeedsOneGlobalScaleOfTheRightName) {
  EXPECT_TRUE(quantize_rejects("has neither", [](auto& args) { args.encode_scale = {}; }));
  EXPECT_TRUE(
      quantize_rejects("has both", [&](auto& args) { args.computed_encode_scale = global; }));
  EXPECT_TRUE(quantize_rejects("must be [] or [1]",
                               [&](auto& args) { args.encode_scale = {spare.data(), f32, {2}}; }));
  EXPECT_TRUE(dequantize_rejects("has neither", [](auto& args) { args.decode_scale = {}; }));
  EXPECT_TRUE(dequantize_rejects("has both", [&](auto& args) { args.encode_scale = global; }));
  for (const float bad : {0.0F, -1.0F, 0x1p119F, NAN}) {
    EXPECT_TRUE(quantize_rejects("from 2^-118 to 2^118", [&](auto& /*args*/) { scale = bad; }));
  }
  const TestOperand mx(mxfp4, 120, 64, Spacing::dense, Flush::end);
  EXPECT_TRUE(rejects(shared_runtime().compile(QuantizeSpec{.k = 64, .in = bf16, .out = mxfp4}),
                      QuantizeArgs{.in = plain.view(), .out = mx.operand()},
                      "mxfp4 has no global scale",
                      [&](auto& args) { args.encode_scale = global; }));
}

TEST_F(CastArguments, AStaticScaleIsForFp8AndInRange) {
  EXPECT_TRUE(quantize_rejects("only FP8 or int8 with f32 scales takes one",
                               [&](auto& args) { args.static_scale = global; }));
  const TestOperand rows(fp8_row, 120, 64, Spacing::dense, Flush::end);
  for (const float bad : {0.0F, -1.0F, INFINITY, NAN}) {
    EXPECT_TRUE(
        rejects(shared_runtime().compile(QuantizeSpec{.k = 64, .in = bf16, .out = fp8_row}),
                QuantizeArgs{.in = plain.view(), .out = rows.operand(), .static_scale = global},
                "from 2^-118 to 2^118", [&](auto& /*args*/) { scale = bad; }));
  }
}

TEST_F(CastArguments, OutputsAreWritableAndApart) {
  const auto scales = [](const TensorView& view) {
    return [=](auto& args) { args.out = {args.out.values(), view}; };
  };
  EXPECT_TRUE(quantize_rejects("out.scales is a view of const data",
                               scales({std::as_const(spare).data(), e4m3, {512}})));
  auto* const codes = const_cast<void*>(quantized.values.view().data());
  EXPECT_TRUE(quantize_rejects("out.scales overlaps out", scales({codes, e4m3, {512}})));
  EXPECT_TRUE(
      quantize_rejects("in overlaps out", [&](auto& args) { args.in = {codes, bf16, {120, 64}}; }));
  EXPECT_TRUE(dequantize_rejects("in overlaps out",
                                 [&](auto& args) { args.out = {codes, bf16, {120, 64}}; }));
  EXPECT_TRUE(relayout_rejects("in overlaps out",
                               [&](auto& args) { args.out = {spare.data(), e4m3, {512}}; }));
  EXPECT_TRUE(rejects(shared_runtime().compile(RelayoutSpec{.k = 64, .in = format, .out = nvfp4}),
                      RelayoutArgs{.in = {spare.data(), e4m3, {1024}}}, "overlap", [&](auto& args) {
                        args.out = {&spare[2048], e4m3, {2, 120, 4}, {476, 4, 1}};
                      }));
}

TEST_F(CastArguments, ShapesAndTypesAreNamed) {
  EXPECT_TRUE(quantize_rejects("in has dtype f16, but must be bf16",
                               [&](auto& args) { args.in = {spare.data(), f16, {120, 64}}; }));
  EXPECT_TRUE(quantize_rejects("out has shape [120, 64], but must be [119, 64]",
                               [&](auto& args) { args.in = {spare.data(), bf16, {119, 64}}; }));
  EXPECT_TRUE(
      quantize_rejects("M is 121, but this handle was compiled for m=1..120", [&](auto& args) {
        args.in = {spare.data(), bf16, {121, 64}};
        args.out = {{&spare[1 << 15], e2m1, {121, 64}}, args.out.scales()};
      }));
  EXPECT_TRUE(dequantize_rejects("out is a null pointer", [](auto& args) {
    args.out = {static_cast<void*>(nullptr), bf16, {120, 64}};
  }));
  EXPECT_TRUE(
      rejects(shared_runtime().compile(RelayoutSpec{.k = 64, .in = format, .out = format}),
              RelayoutArgs{.in = {spare.data(), e4m3, {512}}, .out = quantized.scales.vector()},
              "m is missing", [](auto& /*args*/) {}));
  EXPECT_TRUE(
      fails_with(ErrorCode::invalid_argument, "handle is empty", [] { QuantizeKernel()({}); }));
}

TEST_F(CastArguments, NoRowsIsNoWork) {
  void* const none = nullptr;
  float untouched = 7;
  quantize({.in = {none, bf16, {0, 64}},
            .out = {{none, e2m1, {0, 64}}, {none, e4m3, {0}}},
            .computed_encode_scale = {&untouched, f32, {}}});
  dequantize({.in = {{none, e2m1, {0, 64}}, {none, e4m3, {0}}}, .out = {none, bf16, {0, 64}}});
  relayout({.in = {none, e4m3, {0, 4}}, .out = {none, e4m3, {0}}});
  EXPECT_EQ(untouched, 7);
}

}  // namespace
}  // namespace blockjit::test
