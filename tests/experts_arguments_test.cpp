// What composite specs and their calls refuse, and how they are cached.

#include "codegen/temporary_folder.hpp"
#include "tests/support/helpers.hpp"
#include "tests/support/stack_case.hpp"

namespace blockjit::test {
namespace {

constexpr ErrorCode kCode = ErrorCode::invalid_argument;
const std::string kSizes = " hidden=64 inner=32 a=bf16 b=mxfp4 out=bf16 gate=silu";
const ExpertsSpec kExperts = Spec::parse("experts count=4 top_k=2" + kSizes).experts();
const GemmSpec kGrouped = parse_gemm("gemm n=8 k=32 a=bf16 b=mxfp4 out=f32 groups=3");

TEST(CompositeSpecs, TextReadsBackUnchanged) {
  for (const char* text : {
           "gemm n=1536 k=2048 a=bf16 b=e4m3:128x128 out=bf16 groups=128",
           "gemm n=4096 k=7168 a=e4m3:1x128 b=e4m3:128x128 out=e4m3:1x128 gate=silu",
           "gemm n=64 k=32 a=f32 b=mxfp4 out=f16 bias=f32 groups=1 gate=gelu_tanh limit=7.1",
           "experts count=128 top_k=8 hidden=2048 inner=768 a=bf16 b=e4m3:128x128 out=bf16 "
           "gate=silu",
       }) {
    EXPECT_EQ(to_string(Spec::parse(text)), text);
  }
}

TEST(CompositeSpecs, BadTextNamesItsFault) {
  const std::string gemm = "gemm k=32 a=bf16 b=mxfp4 ";
  for (const auto& bad : std::vector<std::pair<std::string, const char*>>{
           {gemm + "n=8 out=f32 groups=0", "groups is 0, but must be from 1 to 65536"},
           {gemm + "n=9 out=f32 gate=silu", "n is 9, but a gate needs an even number"},
           {gemm + "n=8 out=f32 gate=relu", "must be none, silu, gelu, gelu_tanh or gpt_oss"},
           {gemm + "n=8 out=f32 limit=7", "limit is given, but there is no gate"},
           {gemm + "n=8 out=f32 gate=silu limit=7,5", "limit is '7,5', but must be a number"},
           {gemm + "n=8 out=f32 gate=silu limit=nan", "must be finite and above 0"},
           {gemm + "n=8 out=e4m3:128x128", "its blocks must be one row high"},
           {gemm + "n=32 out=mxfp4 gate=silu", "n / 2 is 16, but out=mxfp4 needs a multiple of 32"},
           {"experts count=4 top_k=257" + kSizes, "top_k is 257, but must be from 1 to 256"},
           {"experts top_k=2" + kSizes, "count= is missing"},
           {"experts count=4 top_k=2 hidden=64 inner=48 a=bf16 b=mxfp4 out=f32 gate=silu",
            "inner is 48, but b=mxfp4 needs a multiple of 32"},
           {"experts count=4 top_k=2 hidden=64 inner=32 a=e4m3:tensor b=mxfp4 out=f32 gate=silu",
            "a is e4m3:tensor, but its blocks must be one row high"},
           {"experts count=4 top_k=2 hidden=64 inner=32 a=f32 b=mxfp4 out=f32 gate=none",
            "experts need one"},
       }) {
    EXPECT_TRUE(
        fails_with(ErrorCode::invalid_spec, bad.second, [&] { return Spec::parse(bad.first); }));
  }
}

TEST(GroupedArguments, ARangeOutsideTheViewsIsNamedAndNothingIsWritten) {
  constexpr std::int64_t kHuge = std::numeric_limits<std::int64_t>::max();
  const GemmKernel kernel = shared_runtime().compile(kGrouped);
  for (const auto& bad : std::vector<std::pair<std::vector<Range>, const char*>>{
           {{{0, 2}, {2, 2}, {8, 3}}, "group 2 has 3 rows from row 8, but a has 10 rows"},
           {{{0, 2}, {-1, 1}, {4, 1}}, "group 1 has 1 row from row -1"},
           {{{0, 2}, {5, -2}, {4, 1}}, "group 1 has -2 rows"},
           {{{0, 2}, {kHuge, kHuge}, {4, 1}}, "group 1 has 9223372036854775807 rows"},
           {{{0, 2}, {std::int64_t{1} << 32, 1}, {4, 1}}, "from row 4294967296"},
           {{{6, 2}, {0, 1}, {4, 3}}, "groups 2 and 0 both have row 6"},
           {{{0, 9}, {0, 9}, {0, 0}}, "the groups have 18 rows in all"},
       }) {
    GroupedCase call(kGrouped, 10, bad.first, {.indices = int64});
    EXPECT_TRUE(fails_with(kCode, bad.second, [&] { call.run(kernel, Weights::packed); }));
    EXPECT_TRUE(call.out.values.is_untouched());
  }
}

TEST(GroupedArguments, EachWrongViewIsNamed) {
  const GroupedCase call(kGrouped, 10, {{0, 2}, {2, 2}, {4, 1}});
  const auto rejects = [&](const char* text, auto GemmArgs::* field, const auto& value) {
    GemmArgs args = call.args();
    args.*field = value;
    return fails_with(kCode, text, [&] { shared_runtime().compile(kGrouped)(args); });
  };
  const std::array<float, 64> room{};
  const Operand b = call.args().b;
  const PackedWeights one = shared_runtime().pack({room.data(), e2m1, {8, 32}});
  EXPECT_TRUE(rejects("group_starts is missing", &GemmArgs::group_starts, TensorView()));
  EXPECT_TRUE(rejects("group_counts has dtype f32, but must be int32 or int64",
                      &GemmArgs::group_counts, TensorView(room.data(), f32, {3})));
  EXPECT_TRUE(rejects("group_counts has shape [4], but must be [3]", &GemmArgs::group_counts,
                      TensorView(room.data(), int32, {4})));
  EXPECT_TRUE(rejects("alpha has shape [8], but must be [], [3] or [3, 8]", &GemmArgs::alpha,
                      TensorView(room.data(), f32, {8})));
  EXPECT_TRUE(rejects("b has shape [8, 32], but must be [3, 8, 32]", &GemmArgs::b,
                      Operand({room.data(), e2m1, {8, 32}}, b.scales())));
  EXPECT_TRUE(rejects("but this call needs [3, 8, 32]", &GemmArgs::b, Operand(one, b.scales())));
  EXPECT_TRUE(
      rejects("out_scales is given, but out=f32 has no scales", &GemmArgs::out_scales, b.scales()));
}

TEST(GroupedArguments, ScalesByRowOrTensorMayLeaveOutTheirLastDimensions) {
  for (const char* block : {"row", "tensor"}) {
    const GemmSpec spec =
        parse_gemm(std::string("gemm n=8 k=32 a=f32 out=f32 groups=2 b=e4m3:") + block);
    const GroupedCase call(spec, 4, {{0, 2}, {2, 2}});
    GemmArgs args = call.args();
    args.b = {args.b.values(),
              {args.b.scales().data(), f32, spec.b == fp8_row ? Dims{2, 8} : Dims{2}}};
    shared_runtime().compile(spec)(args);
    EXPECT_TRUE(call.is_right());
  }
}

TEST(GroupedArguments, AStackUnpacksToItsCodes) {
  const GroupedCase call(kGrouped, 1, {{}, {}, {}});
  const TensorView codes = call.args().b.values();
  std::vector<char> back(bytes_of(e2m1, std::int64_t{3} * 8 * 32));
  shared_runtime().unpack(shared_runtime().pack(codes), {back.data(), e2m1, codes.shape()});
  EXPECT_TRUE(std::equal(back.begin(), back.end(), static_cast<const char*>(codes.data())));
}

TEST(ExpertsArguments, AnIdThatIsNoExpertIsNamedAndNothingIsWritten) {
  for (const std::int64_t id : {std::int64_t{4}, std::int64_t{-2}, std::int64_t{1} << 32}) {
    ExpertsCase call(kExperts, {0, 1, 2, id}, {.indices = int64});
    EXPECT_TRUE(fails_with(kCode,
                           "ids[1, 1] is " + std::to_string(id) + ", but must be from 0 to 3",
                           [&] { shared_runtime().compile(kExperts)(call.args()); }));
    EXPECT_TRUE(call.out.is_untouched());
  }
}

TEST(ExpertsArguments, EachWrongViewIsNamed) {
  const ExpertsCase call(kExperts, {0, 1, 2, 3});
  const ExpertsArgs right = call.args();
  const auto rejects = [&](const char* text, auto ExpertsArgs::* field, const auto& value) {
    ExpertsArgs args = right;
    args.*field = value;
    return fails_with(kCode, text, [&] { shared_runtime().compile(kExperts)(args); });
  };
  std::array<char, 64> small{};
  EXPECT_TRUE(rejects("weights has dtype int32", &ExpertsArgs::weights, right.ids));
  EXPECT_TRUE(rejects("ids has shape [4], but must be [2, 2]", &ExpertsArgs::ids,
                      TensorView(right.ids.data(), int32, {4})));
  EXPECT_TRUE(rejects("down has shape [4, 64, 64], but must be [4, 64, 32]", &ExpertsArgs::down,
                      right.gate_up));
  EXPECT_TRUE(rejects("in overlaps out", &ExpertsArgs::in, Operand(right.out)));
  EXPECT_TRUE(
      rejects("down_bias is given, but the spec has none", &ExpertsArgs::down_bias, right.weights));
  EXPECT_TRUE(rejects("bf16 has no global scale", &ExpertsArgs::inner_encode_scale, right.weights));
  EXPECT_TRUE(
      rejects("workspace has 64 bytes", &ExpertsArgs::workspace, Workspace{small.data(), 64}));
  EXPECT_TRUE(call.out.is_untouched());
}

TEST(ExpertsArguments, ZeroTokensDoNothingAndTooManyAreAnError) {
  ExpertsSpec spec = kExperts;
  spec.m = 1;
  const ExpertsKernel kernel = shared_runtime().compile(spec);
  const ExpertsCase call(spec, {0, 1, 2, 3});
  ExpertsArgs args = call.args();
  EXPECT_TRUE(
      fails_with(kCode, "M is 2, but this handle was compiled for m=1", [&] { kernel(args); }));
  void* const nowhere = nullptr;
  args.in = args.out = {nowhere, bf16, {0, 64}};
  args.ids = {nowhere, int64, {0, 2}};
  args.weights = {nowhere, f32, {0, 2}};
  EXPECT_NO_THROW(kernel(args));
}

TEST(ExpertsArguments, ScratchGrowsWithSlotsAndNotWithExpertsOrPastALongPrompt) {
  const auto bytes = [](std::int64_t count, std::int64_t m) {
    ExpertsSpec spec = kExperts;
    spec.count = count;
    return shared_runtime().compile(spec).workspace_bytes(m);
  };
  EXPECT_EQ(bytes(65536, 4), bytes(8, 4));
  EXPECT_LE(bytes(65536, 128), 2 * bytes(65536, 64) + 4096);
  EXPECT_EQ(bytes(8, kMaxRows), bytes(8, 8192));
}

TEST(CompositeSpecs, APrewarmedFolderServesAnyRoutingWithNoCompile) {
  const TemporaryFolder folder;
  RuntimeOptions options = isolated_options();
  options.cache_dir = folder.path();
  options.jit = false;
  EXPECT_TRUE(fails_with(ErrorCode::not_cached, "prewarm '" + to_string(Spec(kExperts)) + "'",
                         [&] { return Runtime(options).compile(kExperts); }));
  options.jit = true;
  Runtime(options).prewarm({kExperts});
  options.jit = false;
  options.record = folder.path() / "recorded.txt";
  Runtime deployed(options);
  const ExpertsKernel kernel = deployed.compile(kExperts);
  for (const std::int64_t tokens : {1, 3, 200}) {
    ExpertsCase call(kExperts, random_ids(kExperts, tokens));
    call.run(kernel, Weights::packed);
    EXPECT_TRUE(call.is_right());
  }
  EXPECT_EQ(deployed.counts().compiled, 0);
  EXPECT_EQ(read_manifest(*options.record).size(), 1) << "its parts are not the program's specs";
  ExpertsSpec in_int8 = kExperts;
  in_int8.a = int8_block;
  EXPECT_TRUE(fails_with(ErrorCode::unsupported, "run only on CPUs", [&] {
    return deployed.prewarm({in_int8}, {.targets = {Target("sm_90a")}});
  }));
}

}  // namespace
}  // namespace blockjit::test
