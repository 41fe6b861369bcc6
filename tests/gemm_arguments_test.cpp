#include <functional>

#include "tests/support/gemm_case.hpp"
#include "tests/support/helpers.hpp"

namespace blockjit::test {
namespace {

constexpr ErrorCode kInvalid = ErrorCode::invalid_argument;

TensorView reshaped(const TensorView& view, Dims shape, Dims strides = {}) {
  return {const_cast<void*>(view.data()), view.dtype(), shape, strides};
}

class GemmArguments : public testing::Test {
 protected:
  /// The changed call must fail with `text`, before anything is written.
  void expect_rejected(std::string_view text, const std::function<void(GemmArgs&)>& change) {
    GemmArgs args = call.args();
    change(args);
    EXPECT_TRUE(fails_with(kInvalid, text, [&] { kernel(args); }));
    EXPECT_TRUE(call.out.is_untouched()) << text;
  }

  GemmCase call{
      parse_gemm("gemm m=2..8 n=576 k=256 a=e4m3:1x128:colmajor b=e4m3:128x128 out=bf16 bias=f32"),
      4};
  GemmKernel kernel = shared_runtime().compile(call.spec);
  TensorView a = call.a.values.view();
  TensorView a_scales = call.a.operand().scales();
  TensorView b = call.b.values.view();
  TensorView b_scales = call.b.operand().scales();
  TensorView out = call.out.view();
};

TEST_F(GemmArguments, WrongShapesAreNamed) {
  expect_rejected("a has shape [4, 128], but must be [M, 256]",
                  [&](GemmArgs& g) { g.a = {reshaped(a, {4, 128}), a_scales}; });
  expect_rejected("a has shape [256]", [&](GemmArgs& g) { g.a = {reshaped(a, {256}), a_scales}; });
  expect_rejected("b has shape [256, 576], but must be [576, 256]",
                  [&](GemmArgs& g) { g.b = {reshaped(b, {256, 576}), b_scales}; });
  expect_rejected("b.scales has shape [4, 2], but a 576x256 matrix in e4m3:128x128 needs [5, 2]",
                  [&](GemmArgs& g) { g.b = {b, reshaped(b_scales, {4, 2})}; });
  expect_rejected("needs strides such as [1, 4], not [2, 1]",
                  [&](GemmArgs& g) { g.a = {a, reshaped(a_scales, {4, 2})}; });
  expect_rejected("out has shape [3, 576], but must be [4, 576]",
                  [&](GemmArgs& g) { g.out = reshaped(out, {3, 576}); });
  expect_rejected("bias has shape [575]", [&](GemmArgs& g) { g.bias = reshaped(g.bias, {575}); });
  expect_rejected("alpha has shape [4]", [&](GemmArgs& g) { g.alpha = reshaped(g.bias, {4}); });
}

TEST_F(GemmArguments, WrongTypesAndDevicesAreNamed) {
  expect_rejected("a has dtype bf16, but must be e4m3", [&](GemmArgs& g) { g.a = out; });
  expect_rejected("b.scales has dtype e4m3, but must be f32", [&](GemmArgs& g) { g.b = {b, b}; });
  expect_rejected("out is on cuda:1, but must be on cpu",
                  [&](GemmArgs& g) { g.out = out.on(Device::cuda(1)); });
  expect_rejected("out is a view of const data",
                  [&](GemmArgs& g) { g.out = {out.data(), bf16, {4, 576}}; });
}

TEST_F(GemmArguments, MissingAndNullTensorsAreNamed) {
  void* const null = nullptr;
  expect_rejected("a.scales is missing", [&](GemmArgs& g) { g.a = a; });
  expect_rejected("b is missing", [](GemmArgs& g) { g.b = {}; });
  expect_rejected("out is missing", [](GemmArgs& g) { g.out = {}; });
  expect_rejected("bias is missing", [](GemmArgs& g) { g.bias = {}; });
  expect_rejected("b is a null pointer",
                  [&](GemmArgs& g) { g.b = {TensorView(null, e4m3, {576, 256}), b_scales}; });
  expect_rejected("alpha is a null pointer", [&](GemmArgs& g) { g.alpha = {null, f32, {}}; });
  expect_rejected("workspace is a null pointer",
                  [](GemmArgs& g) { g.workspace = {.bytes = 1 << 20}; });
}

TEST_F(GemmArguments, ImpossibleSizesAreNamed) {
  constexpr std::int64_t kHuge = std::int64_t{1} << 62;
  expect_rejected("which no memory can hold",
                  [&](GemmArgs& g) { g.b = {reshaped(b, {576, 256}, {kHuge, 1}), b_scales}; });
  expect_rejected("with M at most",
                  [&](GemmArgs& g) { g.a = {reshaped(a, {kHuge / 256, 256}, {0, 1}), a_scales}; });
  expect_rejected("M is 1, but this handle was compiled for m=2..8", [&](GemmArgs& g) {
    g.a = {reshaped(a, {1, 256}), reshaped(a_scales, {1, 2})};
    g.out = reshaped(out, {1, 576});
  });
  std::array<std::byte, 100> small{};
  expect_rejected("workspace has 100 bytes, but M=4 needs",
                  [&](GemmArgs& g) { g.workspace = {.data = small.data(), .bytes = 100}; });

  EXPECT_TRUE(fails_with(kInvalid, "shape [-1, 4]", [&] { return reshaped(a, {-1, 4}); }));
  EXPECT_TRUE(
      fails_with(kInvalid, "cannot have the shape", [&] { return reshaped(a, {kHuge, 4}); }));
  EXPECT_TRUE(
      fails_with(kInvalid, "at most 3 dimensions", [&] { return reshaped(a, {1, 1, 1, 1}); }));
  EXPECT_TRUE(fails_with(kInvalid, "needs 2 strides", [&] { return reshaped(a, {2, 2}, {1}); }));
}

TEST_F(GemmArguments, OverlapsAreNamed) {
  void* const output = const_cast<void*>(out.data());
  expect_rejected("its rows overlap",
                  [&](GemmArgs& g) { g.out = reshaped(out, {4, 576}, {500, 1}); });
  expect_rejected("a overlaps out",
                  [&](GemmArgs& g) { g.a = {TensorView(output, e4m3, {4, 256}), a_scales}; });
  expect_rejected("a overlaps out", [&](GemmArgs& g) {
    g.a = {TensorView(output, e4m3, {4, 256}, {300, 1}), a_scales};
  });
  expect_rejected("a overlaps out", [&](GemmArgs& g) {
    // Only the last row of `a` lies in the output.
    g.a = {TensorView(static_cast<std::byte*>(output) - 900, e4m3, {4, 256}, {300, 1}), a_scales};
  });
  expect_rejected("overlaps the workspace",
                  [&](GemmArgs& g) { g.workspace = {.data = output, .bytes = 1}; });
}

TEST(Unpack, GivesBackEveryCodeOnEveryTarget) {
  std::mt19937_64 random(1);
  for (const Place& place : places()) {
    for (const auto& [format, k] : {std::pair{fp8_row, 35}, {mxfp4, 96}}) {
      for (const Spacing spacing : {Spacing::dense, Spacing::padded_rows, Spacing::transposed}) {
        const TestOperand weights(format, 21, k, spacing, Flush::end, random);
        const PackedWeights packed = place.runtime->pack(weights.values.view());
        const GuardedMatrix back(format.element(), 21, k, spacing);
        place.runtime->unpack(packed, back.view());
        EXPECT_EQ(back.difference_from(weights.values), "");
        EXPECT_TRUE(fails_with(kInvalid, "was packed from [21, ", [&] {
          place.runtime->unpack(packed, reshaped(back.view(), {20, k}));
        }));
      }
    }
  }
}

TEST_F(GemmArguments, ForeignPackedWeightsAreRejected) {
  const Runtime& runtime = shared_runtime();
  const PackedWeights other = runtime.pack(reshaped(b, {256, 576}));
  expect_rejected("b was packed from [256, 576] for " + std::string(runtime.target().name()) +
                      ", but this call needs [576, 256]",
                  [&](GemmArgs& g) { g.b = {other, b_scales}; });
  const PackedWeights narrower = runtime.pack({b.data(), e2m1, {576, 256}});
  expect_rejected("e2m1", [&](GemmArgs& g) { g.b = {narrower, b_scales}; });
  expect_rejected("b is an empty PackedWeights",
                  [&](GemmArgs& g) { g.b = {PackedWeights(), b_scales}; });
  expect_rejected("a is packed", [&](GemmArgs& g) { g.a = {other, a_scales}; });

  const GuardedBytes memory(runtime.packed_bytes(b), Flush::end);
  const PackedWeights reused = runtime.pack(b, Device::cpu(), {.memory = memory.bytes()});
  expect_rejected("b holds no packed weights",
                  [&](GemmArgs& g) { g.b = {PackedWeights(reused.bytes().first(63)), b_scales}; });
  std::vector<std::byte> copy(reused.bytes().size() + 1);
  std::ranges::copy(reused.bytes(), copy.begin() + 1);
  expect_rejected("multiple of 64", [&](GemmArgs& g) {
    g.b = {PackedWeights(std::span(copy).subspan(1)), b_scales};
  });
  memory.bytes()[16] = {};
  expect_rejected("another release", [&](GemmArgs& g) { g.b = {reused, b_scales}; });
  memory.bytes()[0] = {};
  expect_rejected("its memory was overwritten", [&](GemmArgs& g) { g.b = {reused, b_scales}; });
}

TEST_F(GemmArguments, PackChecksItsOwn) {
  const Runtime& runtime = shared_runtime();
  const GuardedBytes memory(runtime.packed_bytes(b) + 1, Flush::start);
  const auto into = [&](std::span<std::byte> bytes) {
    return [&, bytes] { return runtime.pack(b, Device::cpu(), {.memory = bytes}); };
  };
  EXPECT_TRUE(fails_with(kInvalid, "codes has dtype e8m0",
                         [&] { return runtime.pack({b.data(), e8m0, b.shape()}); }));
  EXPECT_TRUE(fails_with(kInvalid, "codes has shape [0, 4]",
                         [&] { return runtime.pack(reshaped(b, {0, 4})); }));
  EXPECT_TRUE(fails_with(kInvalid, "memory has 64 bytes", into(memory.bytes().first(64))));
  EXPECT_TRUE(fails_with(kInvalid, "a multiple of 64", into(memory.bytes().subspan(1))));
}

TEST(Packing, AddsAtMostFivePercentToFp4Layers) {
  const std::byte never_read{};
  for (const auto& [n, k] : {std::pair{1024, 2048}, {2880, 2880}, {1536, 576}, {5120, 17408}}) {
    const std::size_t packed = shared_runtime().packed_bytes({&never_read, e2m1, {n, k}});
    EXPECT_LE(packed, n * (k / 2) / 100 * 105) << n << " by " << k;
  }
}

TEST_F(GemmArguments, NoRowsDoNothing) {
  void* const null = nullptr;
  GemmArgs args = call.args();
  args.a = {TensorView(null, e4m3, {0, 256}), TensorView(null, f32, {0, 2})};
  args.out = reshaped(out, {0, 576});
  kernel(args);
  EXPECT_TRUE(call.out.is_untouched());
}

TEST(GemmScales, SwizzledOnesNeedTheirPadding) {
  const GemmCase call(parse_gemm("gemm n=130 k=2880 a=bf16 b=mxfp8:swizzled out=f32"), 1);
  GemmArgs args = call.args();
  args.b = {args.b.values(), reshaped(args.b.scales(), {130, 90})};
  EXPECT_TRUE(fails_with(kInvalid, "needs 23552 scales",
                         [&] { shared_runtime().compile(call.spec)(args); }));
}

TEST(GemmScales, RowAndTensorScalesMayHaveALowerRank) {
  const GemmCase call(parse_gemm("gemm n=20 k=64 a=e4m3:tensor b=e4m3:row out=f32"), 3,
                      {.alpha = Alpha::one});
  GemmArgs args = call.args();
  args.a = {args.a.values(), reshaped(args.a.scales(), {})};
  args.b = {args.b.values(), reshaped(args.b.scales(), {20})};
  args.alpha = reshaped(args.alpha, {});
  shared_runtime().compile(call.spec)(args);
  EXPECT_TRUE(call.is_right());
}

TEST(GemmExtras, WhatTheSpecLacksIsNotIgnored) {
  const GemmCase call(parse_gemm("gemm n=8 k=32 a=f32 b=e4m3:row out=f32"), 1);
  const GemmKernel kernel = shared_runtime().compile(call.spec);
  GemmArgs args = call.args();
  args.bias = call.bias.vector();
  EXPECT_TRUE(fails_with(kInvalid, "bias is given, but the spec has none", [&] { kernel(args); }));
  args.a = {args.a.values(), args.b.scales()};
  EXPECT_TRUE(
      fails_with(kInvalid, "a.scales is given, but f32 has no scales", [&] { kernel(args); }));
  EXPECT_TRUE(fails_with(kInvalid, "the handle is empty", [&] { GemmKernel()(args); }));
}

}  // namespace
}  // namespace blockjit::test
