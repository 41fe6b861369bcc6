#include <blockjit/blockjit.hpp>

#include "tests/support/helpers.hpp"

namespace blockjit::test {
namespace {

TEST(Spec, CanonicalTextReadsBackUnchanged) {
  for (const char* text : {
           "gemm m=1..4096 n=5120 k=5120 a=bf16 b=e4m3:128x128 out=bf16 bias=f32",
           "gemm m=128 n=4096 k=7168 a=e4m3:1x128:colmajor b=e4m3:128x128 out=f16",
           "gemm n=128 k=128 a=nvfp4:swizzled b=nvfp4:swizzled out=bf16",
           "gemm n=1 k=32 a=mxfp8:swizzled8x4 b=mxfp4 out=f32 variant=shift-1x32",
           "gemm n=7 k=9 a=e4m3:row:bf16 b=e4m3:tensor:e8m0:colmajor out=f32",
           "quantize k=4096 in=bf16 out=nvfp4:swizzled",
           "quantize m=1..9 k=64 in=f16 out=mxfp4 rounding=floor variant=tiled",
           "dequantize m=576 k=7168 in=e4m3:128x128 out=bf16",
           "relayout k=4096 in=nvfp4 out=nvfp4:swizzled",
       }) {
    EXPECT_EQ(to_string(Spec::parse(text)), text);
  }
}

TEST(Spec, OrderCaseAndSpacingDoNotMatter) {
  EXPECT_EQ(to_string(Spec::parse(
                " GEMM\tOut=BF16  b=E4M3:1X32:RowMajor:E8M0 K=64 a=e4m3:row:f32 n=8 M=3..3\r\n")),
            "gemm m=3 n=8 k=64 a=e4m3:row b=mxfp8 out=bf16");
}

TEST(Spec, TextAndFieldsAgree) {
  const GemmSpec fields{.m = {2, 9},
                        .n = 5,
                        .k = 256,
                        .a = fp8_block(1, 128).with_layout(ScaleLayout::colmajor),
                        .b = fp8_row.with_scale_type(bf16),
                        .out = f16,
                        .bias = bf16};
  EXPECT_EQ(
      Spec::parse("gemm m=2..9 n=5 k=256 a=e4m3:1x128:colmajor b=e4m3:row:bf16 out=f16 bias=bf16")
          .gemm(),
      fields);
}

TEST(Spec, BadTextNamesItsFault) {
  const std::string rest = " a=bf16 b=e4m3:row out=f32";
  for (const auto& bad : std::vector<std::pair<std::string, const char*>>{
           {"  ", "the spec is empty"},
           {"gem n=1", "unknown op 'gem'"},
           {"gemm k=4" + rest, "n= is missing"},
           {"gemm n=4 k=4 N=4" + rest, "'n' is given twice"},
           {"gemm n=4 k=4 q=1" + rest, "unknown key 'q'"},
           {"gemm n = 4 k=4" + rest, "expected key=value"},
           {"gemm n=4x k=4" + rest, "n is '4x'"},
           {"gemm n=99999999999999999999 k=4" + rest, "fits 64 bits"},
           {"gemm n=0 k=4" + rest, "n is 0"},
           {"gemm n=4 k=-4" + rest, "k is -4"},
           {"gemm n=4 k=16777217" + rest, "from 1 to 16777216"},
           {"gemm m=9..2 n=4 k=4" + rest, "m is 9..2"},
           {"gemm m=1-8 n=4 k=4" + rest, "a range such as"},
           {"gemm n=4 k=4 bias=e4m3" + rest, "bias is 'e4m3'"},
           {"gemm n=4 k=4 variant=a;\x1b" + rest, "variant is 'a;\\x1B'"},
           {"gemm n=4 k=4 a=fp8 b=mxfp8 out=f32", "a has format 'fp8'"},
           {"gemm n=4 k=40 a=f32 b=mxfp4 out=f32", "k is 40, but b=mxfp4 needs a multiple of 32"},
           {"quantize k=40 in=f32 out=nvfp4", "out=nvfp4 needs a multiple of 16, such as 48"},
           {"dequantize k=48 in=mxfp4 out=f32", "in=mxfp4 needs a multiple of 32, such as 64"},
           {"quantize k=32 in=mxfp8 out=nvfp4", "quantize: in is 'mxfp8', but must be f32"},
           {"quantize k=32 in=f32 out=bf16", "out is bf16, but must be quantized"},
           {"quantize k=32 in=f32 out=mxfp4 rounding=even", "must be ceil or floor"},
           {"quantize k=32 in=f32 out=nvfp4 rounding=floor", "is for e8m0 scales"},
           {"dequantize n=4 k=32 in=mxfp4 out=f32", "unknown key 'n'"},
           {"relayout k=32 in=mxfp4 out=nvfp4:swizzled", "must differ only in their scale layout"},
       }) {
    EXPECT_TRUE(
        fails_with(ErrorCode::invalid_spec, bad.second, [&] { return Spec::parse(bad.first); }));
  }
}

TEST(Format, BadTextNamesItsFault) {
  for (const auto& bad : std::vector<std::pair<const char*, const char*>>{
           {"e4m3", "needs a block"},
           {"e4m3:128", "needs a block"},
           {"e4m3:0x128", "0x128 is impossible"},
           {"e4m3:row:e4m3", "not e4m3"},
           {"e4m3:row:f16:bf16", "scale type is already given"},
           {"mxfp8:f32", "scale type is already given"},
           {"mxfp8:swizzled:colmajor", "layout is already given"},
           {"mxfp8:", "unknown suffix ''"},
           {"bf16:colmajor", "takes no suffix"},
       }) {
    EXPECT_TRUE(
        fails_with(ErrorCode::invalid_spec, bad.second, [&] { return Format::parse(bad.first); }));
  }
}

TEST(Spec, BadFieldsAreRejected) {
  const auto rejects = [](const char* text, const GemmSpec& spec) {
    return fails_with(ErrorCode::invalid_spec, text, [&] { return Spec(spec); });
  };
  EXPECT_TRUE(rejects("n is 0", {.k = 1}));
  EXPECT_TRUE(rejects("e4m3 needs scales", {.n = 1, .k = 1, .a = e4m3, .b = fp8_row}));
  EXPECT_TRUE(rejects("is impossible", {.n = 1, .k = 1, .b = fp8_block(128, 0)}));
  EXPECT_TRUE(rejects("out is e4m3", {.n = 1, .k = 1, .b = fp8_row, .out = e4m3}));
}

TEST(Spec, FieldsOfAnotherOpAreAnError) {
  const Spec spec = QuantizeSpec{.k = 32, .out = mxfp8};
  EXPECT_EQ(spec.op(), Op::quantize);
  EXPECT_TRUE(
      fails_with(ErrorCode::invalid_spec, "of quantize, not of gemm", [&] { return spec.gemm(); }));
}

TEST(Names, DevicesAndTargetsParse) {
  EXPECT_EQ(Device::parse("CPU"), Device::cpu());
  EXPECT_EQ(Device::parse("cuda"), Device::cuda(0));
  EXPECT_EQ(to_string(Device::parse("cuda:3")), "cuda:3");
  EXPECT_TRUE(fails_with(ErrorCode::invalid_argument, "'cuda:-1'",
                         [] { return Device::parse("cuda:-1"); }));
  EXPECT_EQ(Target("AVX2").name(), "avx2");
  EXPECT_TRUE(fails_with(ErrorCode::invalid_argument, "has: generic avx2",
                         [] { return Target("native"); }));
}

}  // namespace
}  // namespace blockjit::test
