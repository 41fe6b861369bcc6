#include <unistd.h>

#include "codegen/plan.hpp"
#include "runtime/base/settings.hpp"
#include "tests/support/gemm_case.hpp"
#include "tests/support/helpers.hpp"
#include "tests/support/host.hpp"
#include "tests/support/variable.hpp"

namespace blockjit::test {
namespace {

using testing::HasSubstr;

const GemmSpec kSpec{.n = 4096, .k = 256, .a = bf16, .b = fp8_block(128, 128)};

TEST(Runtime, ARepeatedRequestOrAnotherRangeOfMCompilesNothing) {
  Runtime runtime(isolated_options());
  const GemmKernel first = runtime.compile(kSpec);
  const std::int64_t compiled = runtime.counts().compiled;
  EXPECT_GT(compiled, 0);
  EXPECT_LE(compiled, 10);
  EXPECT_EQ(&runtime.compile(kSpec).spec(), &first.spec());
  GemmSpec narrower = kSpec;
  narrower.m = {3, 100};
  EXPECT_EQ(runtime.compile(narrower).variant(100), first.variant(100));
  EXPECT_EQ(runtime.counts().compiled, compiled);
}

TEST(Runtime, OneValueOfMCompilesOneVariant) {
  Runtime runtime(isolated_options());
  GemmSpec spec = kSpec;
  spec.m = 16;
  EXPECT_THAT(runtime.variants(spec), testing::Contains(runtime.compile(spec).variant(16)));
  EXPECT_EQ(runtime.counts().compiled, 1);
}

TEST(Runtime, HandlesAndPackedWeightsOutliveIt) {
  const GemmCase call(kSpec, 3);
  const GemmKernel kernel = Runtime(isolated_options()).compile(kSpec);
  const PackedWeights packed = Runtime(isolated_options()).pack(call.b.values.view());
  GemmArgs args = call.args();
  args.b = {packed, args.b.scales()};
  kernel(args);
  EXPECT_TRUE(call.is_right());
}

TEST(Runtime, WhatHasNoKernelIsAnErrorAndNeverAFallback) {
  const auto refuses = [](ErrorCode code, const char* text, const char* spec,
                          Device device = Device::cpu()) {
    return fails_with(code, text,
                      [&] { return shared_runtime().compile(parse_gemm(spec), device); });
  };
  EXPECT_TRUE(refuses(ErrorCode::invalid_spec, "general-1x16 general-6x16",
                      "gemm n=4 k=32 a=f32 b=mxfp8 out=f32 variant=fast"));
}

TEST(Runtime, WorkspaceCoversSmallerMAndDoesNotGrowWithN) {
  const GemmKernel kernel = shared_runtime().compile(kSpec);
  for (std::int64_t m = 1; m < 600; ++m)
    ASSERT_LE(kernel.workspace_bytes(m - 1), kernel.workspace_bytes(m));
  EXPECT_EQ(kernel.workspace_bytes(MRange{}.max), kernel.workspace_bytes(4096));
  GemmSpec wide = kSpec;
  wide.n = 1 << 20;
  EXPECT_EQ(shared_runtime().compile(wide).workspace_bytes(128), kernel.workspace_bytes(128));
}

TEST(Runtime, NoMemoryIsWritableAndExecutable) {
  const GemmKernel kernel = shared_runtime().compile(kSpec);
  const std::string maps = read_file("/proc/self/maps");
  EXPECT_THAT(maps, HasSubstr("r-xp 00000000 00:00 0"));
  EXPECT_THAT(maps, testing::Not(HasSubstr("rwx")));
}

TEST(Runtime, CodeIsNamedForPerfWhenPerfIsRunning) {
  const std::filesystem::path map = "/tmp/perf-" + std::to_string(::getpid()) + ".map";
  std::filesystem::remove(map);
  RuntimeOptions options = isolated_options();
  static_cast<void>(Runtime(options).compile(kSpec));
  EXPECT_FALSE(std::filesystem::exists(map));

  const Variable under_perf("PERF_BUILDID_DIR", "anywhere");
  options.perf_map.reset();
  static_cast<void>(Runtime(options).compile(kSpec));
  const std::string stage = kOnArm ? "multiply" : "multiply_packed_[0-9x]+";
  EXPECT_THAT(read_file(map), testing::ContainsRegex("[0-9a-f]+ [0-9a-f]+ blockjit " + stage +
                                                     " .gemm n=4096 k=256"));
  static_cast<void>(Runtime(options).compile(DequantizeSpec{.k = 64, .in = mxfp4}));
  EXPECT_THAT(read_file(map), HasSubstr("blockjit dequantize_task [dequantize k=64"));
  std::filesystem::remove(map);
}

TEST(Planner, TheGeneralGemmTakesWhatXbyakCannot) {
  if (!has_xbyak()) GTEST_SKIP() << kNoXbyak;
  const auto back_end = [](const char* keys, const char* target) {
    const Spec spec = Spec::parse(std::string("gemm n=64 k=64 out=f32 ") + keys);
    const Plan plan = make_plan(spec, Target(target), Chip{.is_amd = true});
    return plan.variants[plan.buckets.front().variant].backend->name;
  };
  EXPECT_EQ(back_end("a=f32 b=mxfp8", "avx2"), "x86");
  EXPECT_EQ(back_end("a=mxfp8 b=nvfp4", "avx2"), "x86");
  EXPECT_EQ(back_end("a=nvfp4 b=mxfp4", "avx2"), "x86");
  EXPECT_EQ(back_end("a=f32 b=mxfp8", "generic"), "llvm");
  EXPECT_EQ(back_end("a=f32 b=mxfp8 variant=general-6x16", "avx2"), "llvm");
  EXPECT_EQ(back_end("a=f32 b=e4m3:2x2", "avx2"), "llvm");
  EXPECT_EQ(back_end("a=nvfp4 b=mxfp8", "avx2"), "llvm");
}

TEST(Planner, OnlyAmdMultipliesSubnormals) {
  if (!has_xbyak()) GTEST_SKIP() << kNoXbyak;
  const Plan plan = make_plan(kSpec, Target("avx2"), Chip{});
  for (const Bucket& bucket : plan.buckets)
    EXPECT_THAT(plan.variants[bucket.variant].name, testing::StartsWith("half"));
}

TEST(Settings, OptionsWinOverTheEnvironment) {
  const Variable folder("BLOCKJIT_CACHE_DIR", "/from/environment");
  const Variable path("BLOCKJIT_CACHE_PATH", "/one::/two");
  const Variable jit("BLOCKJIT_JIT", "OFF");
  const Variable threads("BLOCKJIT_NUM_THREADS", "3");
  const Settings plain({});
  EXPECT_EQ(plain.cache_dir, "/from/environment");
  EXPECT_THAT(plain.cache_path, testing::ElementsAre("/one", "/two"));
  EXPECT_FALSE(plain.jit);
  EXPECT_EQ(plain.num_threads, 3);
  const Settings chosen({.cache_dir = "/chosen", .jit = true, .num_threads = 5});
  EXPECT_EQ(chosen.cache_dir, "/chosen");
  EXPECT_TRUE(chosen.jit);
  EXPECT_EQ(chosen.num_threads, 5);
}

TEST(Settings, TheDefaultCacheFollowsXdgThenHome) {
  const Variable unset("BLOCKJIT_CACHE_DIR", "");
  const auto folder = [](const char* xdg, const char* home) {
    const Variable first("XDG_CACHE_HOME", xdg);
    const Variable second("HOME", home);
    return Settings({}).cache_dir;
  };
  EXPECT_EQ(folder("/xdg", "/home/a"), "/xdg/blockjit");
  EXPECT_EQ(folder("", "/home/a"), "/home/a/.cache/blockjit");
  EXPECT_EQ(folder("", ""), "");
}

TEST(Settings, ABadVariableIsNamed) {
  for (const char* name :
       {"BLOCKJIT_JIT", "BLOCKJIT_NUM_THREADS", "BLOCKJIT_LOG", "BLOCKJIT_CPU_TARGET"}) {
    const Variable bad(name, "maybe");
    EXPECT_TRUE(fails_with(ErrorCode::invalid_argument, name, [] { const Runtime runtime; }));
  }
  EXPECT_TRUE(fails_with(ErrorCode::invalid_argument, "threads is '0'",
                         [] { const Runtime runtime({.num_threads = 0}); }));
}

}  // namespace
}  // namespace blockjit::test
