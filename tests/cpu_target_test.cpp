// Choosing a CPU target, and what the plans for each promise.

#include <csignal>

#include "codegen/text.hpp"
#include "runtime/cpu/host.hpp"
#include "tests/support/altered_code.hpp"
#include "tests/support/helpers.hpp"

namespace blockjit::test {
namespace {

using testing::HasSubstr;
using namespace std::string_view_literals;

constexpr std::array kFastTargets{"avx2", "avx512", "avx512_bf16", "amx"};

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
                        }};
    return host.choose(wanted);
  }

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

TEST(CpuFeatures, AreThoseThatLinuxReports) {
  const std::string cpuinfo = read_file("/proc/cpuinfo");
  for (const auto& [ours, theirs] : {std::pair{"avx2", " avx2"},
                                     {"avx512bw", " avx512bw"},
                                     {"avx512vbmi", " avx512vbmi"},
                                     {"avx512vnni", " avx512_vnni"},
                                     {"avx512bf16", " avx512_bf16"},
                                     {"amx-bf16", " amx_bf16"}}) {
    EXPECT_EQ(Host::here().has(ours), cpuinfo.find(theirs) != std::string::npos) << ours;
  }
}

/// The share of the threads' time that is spent on tasks, if those are dealt out as threads come
/// free.
double busy_share(const Stage& stage, std::int64_t m, std::int64_t n, int threads) {
  std::vector<double> busy(threads);
  for (std::int64_t row = 0; row < m; row += stage.rows_per_task) {
    for (std::int64_t task = 0; task < stage.tasks_across; ++task) {
      *std::ranges::min_element(busy) +=
          static_cast<double>(std::min(m - row, stage.rows_per_task) * n) /
          static_cast<double>(stage.tasks_across);
    }
  }
  return static_cast<double>(m * n) / threads / std::ranges::max(busy);
}

// The finest split does nearly half as much work again, so it is worth taking only below two
// thirds. Where there is too little for every thread, tasks must be as small as they come: a vector
// of columns by 16 rows, or AMX's 32 by 32.
TEST(WorkSplit, KeepsFrom2To128ThreadsBusy) {
  for (const char* target : kFastTargets) {
    for (const std::int64_t n : {128, 576, 2112, 5120, 17408}) {
      for (const char* formats : {"a=bf16 b=e4m3:128x128", "a=f32 b=mxfp4", "a=nvfp4 b=nvfp4"}) {
        const Plan plan =
            make_plan(Spec::parse("gemm k=7168 out=bf16 n=" + std::to_string(n) + " " + formats),
                      Target(target), Chip{});
        for (const std::int64_t m : {1, 4, 16, 64, 65, 200, 512}) {
          const auto bucket =
              std::ranges::find_if(plan.buckets, [&](const Bucket& one) { return m <= one.m.max; });
          const Variant& variant = plan.variants[bucket->variant];
          const bool has_tiles = variant.name.starts_with("tile");
          const std::int64_t pieces =
              has_tiles ? ceil_div(m, 32) * ceil_div(n, 32) : ceil_div(m, 16) * ceil_div(n, 16);
          for (const int threads : {2, 3, 4, 8, 16, 24, 32, 48, 64, 96, 128}) {
            const Stage& stage = variant.route(RouteName::packed, m, threads).stages.back();
            const double possible = std::min(1.0, static_cast<double>(pieces) / threads);
            const bool has_plenty = pieces >= std::int64_t{16} * threads;
            EXPECT_GE(busy_share(stage, m, n, threads), has_plenty ? 0.66 : 0.45 * possible)
                << target << " " << formats << " n=" << n << " m=" << m << " on " << threads
                << " threads";
          }
        }
      }
    }
  }
}

TEST(WorkSplit, IsCoarsestOnFewThreads) {
  for (const char* target : kFastTargets) {
    const Plan plan = make_plan(Spec::parse("gemm n=5120 k=5120 a=bf16 b=mxfp8 out=f32"),
                                Target(target), Chip{.is_amd = true});
    for (const Bucket& bucket : plan.buckets) {
      for (const int threads : {1, 2, 4})
        EXPECT_EQ(
            plan.variants[bucket.variant].route(RouteName::packed, bucket.m.min, threads).label(),
            "packed");
    }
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
