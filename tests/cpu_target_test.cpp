// Choosing a CPU target, and what the plans for each promise.

#include <csignal>

#include "codegen/text.hpp"
#include "runtime/cpu/host.hpp"
#include "tests/support/altered_code.hpp"
#include "tests/support/helpers.hpp"
#include "tests/support/host.hpp"

namespace blockjit::test {
namespace {

using testing::HasSubstr;
using namespace std::string_view_literals;

class CpuChoice : public testing::Test {
 protected:
  HostTarget choose(std::string_view lacking, const std::optional<Target>& wanted = {}) {
    const Host host{.has =
                        [&](std::string_view feature) {
                          return std::ranges::count(words(lacking), feature) == 0;
                        },
                    .request_tiles =
                        [&] {
                          ++requests;
                          return refusal;
                        },
                    .architecture = architecture};
    return host.choose(wanted);
  }

  Architecture architecture = Architecture::x86_64;
  int requests = 0;
  int refusal = 0;
};

TEST_F(CpuChoice, IsTheBestTargetWhoseEveryFeatureIsThere) {
  for (const auto& [lacking, target] : {std::pair{"", "amx"},
                                        {"amx-bf16", "avx512_bf16"},
                                        {"amx-tile", "avx512_bf16"},
                                        {"avx512vbmi", "avx512"},
                                        {"avx512vnni", "avx512"},
                                        {"avx512bf16", "avx512"},
                                        {"avx512f", "avx2"},
                                        {"avx512bw", "avx2"},
                                        {"avx512vl", "avx2"},
                                        {"avx512dq", "avx2"},
                                        {"f16c", "generic"}}) {
    EXPECT_EQ(choose(lacking).target.name(), target) << lacking;
  }
}

TEST_F(CpuChoice, AsksForTilesOnlyToUseThem) {
  choose("amx-tile");
  choose("", Target("avx512_bf16"));
  EXPECT_EQ(requests, 0);
  EXPECT_EQ(choose("").warning, "");
  EXPECT_EQ(requests, 1);
}

TEST_F(CpuChoice, FallsBackWithAWarningIfTilesAreRefused) {
  refusal = ENOSPC;
  for (const auto& wanted : {std::optional<Target>(), std::optional(Target("amx"))}) {
    const HostTarget chosen = choose("", wanted);
    EXPECT_EQ(chosen.target.name(), "avx512_bf16");
    EXPECT_THAT(chosen.warning, HasSubstr("refused AMX's tiles (No space left on device)"));
  }
}

TEST_F(CpuChoice, ForcingATargetThatIsLackingNamesWhatIsMissing) {
  EXPECT_TRUE(fails_with(ErrorCode::unsupported, "lacks: avx512vbmi amx-tile",
                         [&] { return choose("amx-tile avx512vbmi", Target("amx")); }));
}

TEST_F(CpuChoice, OnArmIsNeonBf16OnlyWithAllOfItsFeatures) {
  architecture = Architecture::aarch64;
  EXPECT_EQ(choose("").target.name(), "neon_bf16");
  EXPECT_EQ(choose("", Target("neon")).target.name(), "neon");
  for (const char* lacking : {"dotprod", "i8mm", "bf16", "dotprod i8mm bf16"})
    EXPECT_EQ(choose(lacking).target.name(), "neon") << lacking;
  EXPECT_TRUE(fails_with(ErrorCode::unsupported, "lacks: i8mm bf16",
                         [&] { return choose("bf16 i8mm", Target("neon_bf16")); }));
  EXPECT_EQ(requests, 0);
}

TEST_F(CpuChoice, ATargetOfTheOtherArchitectureIsRefused) {
  EXPECT_TRUE(fails_with(ErrorCode::unsupported, "neon, which is for aarch64 and not x86_64",
                         [&] { return choose("", Target("neon")); }));
  architecture = Architecture::aarch64;
  // It needs no feature, so only its architecture rules it out.
  EXPECT_TRUE(fails_with(ErrorCode::unsupported, "generic, which is for x86_64 and not aarch64",
                         [&] { return choose("", Target("generic")); }));
}

TEST(CpuChips, OnArmHaveDotProductsOfBytesIfTheyHaveSdot) {
  for (const bool has_sdot : {false, true}) {
    const Host host{
        .has = [&](std::string_view feature) { return feature != "dotprod" || has_sdot; },
        .request_tiles = {},
        .architecture = Architecture::aarch64};
    EXPECT_EQ(host.chip(Target("neon")).has_vnni, has_sdot);
    EXPECT_FALSE(host.chip(Target("avx2")).has_vnni);
  }
}

TEST(CpuChips, HaveVnniVariantsWhereOnlyTheChipHasIt) {
  if (!has_xbyak()) GTEST_SKIP() << kNoXbyak;
  const Spec spec = Spec::parse("gemm n=64 k=64 a=int8:1x32 b=mxfp4 out=f32");
  const auto chosen = [&](const char* target, std::string_view has) {
    const Host host{.has = [&](std::string_view feature) { return feature == has; },
                    .request_tiles = {},
                    .architecture = Architecture::x86_64};
    const Plan plan = make_plan(spec, Target(target), host.chip(Target(target)));
    return plan.variants[plan.buckets.front().variant].name;
  };
  EXPECT_EQ(chosen("avx2", "avxvnni"), "vnni-1x32");
  EXPECT_EQ(chosen("avx2", "avx512vnni"), "integer-1x32");
  EXPECT_EQ(chosen("avx512", "avx512vnni"), "vnni-1x64");
  EXPECT_EQ(chosen("avx512", "avxvnni"), "integer-1x64");
  EXPECT_EQ(chosen("avx512_bf16", "avx512vnni"), "integer-1x64");
}

TEST(CpuFeatures, AreThoseThatLinuxReports) {
  const std::string cpuinfo = read_file("/proc/cpuinfo");
  if (kOnArm && cpuinfo.find(" asimd") == std::string::npos)
    GTEST_SKIP() << "/proc/cpuinfo describes the CPU under the emulator";
  using Names = std::vector<std::pair<const char*, const char*>>;
  const Names of_arm{
      {"neon", " asimd"}, {"dotprod", " asimddp"}, {"i8mm", " i8mm"}, {"bf16", " bf16"}};
  const Names of_x86{{"avx2", " avx2"},
                     {"avx512bw", " avx512bw"},
                     {"avx512vbmi", " avx512vbmi"},
                     {"avx512vnni", " avx512_vnni"},
                     {"avxvnni", " avx_vnni"},
                     {"avx512bf16", " avx512_bf16"},
                     {"amx-bf16", " amx_bf16"}};
  for (const auto& [ours, theirs] : kOnArm ? of_arm : of_x86) {
    EXPECT_EQ(Host::here().has(ours), cpuinfo.find(theirs) != std::string::npos) << ours;
  }
}

/// Runs weights of every subnormal code, with the kernel's own MXCSR set to trap on a denormal
/// operand.
void run_trapping_denormals(GemmSpec spec, Target target, const std::string& variant) {
  std::ignore = std::signal(SIGFPE, SIG_DFL);  // ASan would turn it into an exit code.
  spec.variant = variant;
  GemmCase call(spec, 9);
  call.b.values.fill([](std::int64_t row, std::int64_t col) { return (row + col) % 8; });
  const GemmKernel kernel =
      with_altered_code(spec, target, "\x80\x1F\0\0\x80\x1F\0\0"sv, "\x80\x1E\0\0\x80\x1E\0\0"sv);
  for (const Weights weights : kBothWeights) {
    call.run(kernel, weights);
    EXPECT_TRUE(call.is_right());
  }
}

TEST(DenormalsDeathTest, ReachNoMultiplierInAVariantThatIntelMayGet) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  if (!host_runs(Target("avx2"))) GTEST_SKIP() << "this CPU lacks AVX2";
  const GemmSpec fp8 = parse_gemm("gemm n=40 k=128 a=f32 b=e4m3:128x128 out=f32");
  EXPECT_EXIT(run_trapping_denormals(fp8, Target("avx2"), "shift-1x32"),
              testing::KilledBySignal(SIGFPE), "");

  for (const Place& place : fast_places()) {
    for (const GemmSpec& spec : {fp8, parse_gemm("gemm n=40 k=128 a=mxfp8 b=mxfp8 out=f32"),
                                 parse_gemm("gemm n=40 k=128 a=f16 b=nvfp4 out=f32")}) {
      const Target target = place.runtime->target();
      for (const Variant& variant : make_plan(spec, target, Chip{}).variants) {
        if (variant.is_tunable && variant.backend->name == "x86")
          run_trapping_denormals(spec, target, variant.name);
      }
    }
  }
}

}  // namespace
}  // namespace blockjit::test
