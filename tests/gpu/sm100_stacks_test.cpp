// Gates, groups and experts on the GEMM that uses tensor memory.

#include <fmt/format.h>

#include "codegen/any_spec.hpp"
#include "codegen/temporary_folder.hpp"
#include "runtime/cache/tuning_store.hpp"
#include "runtime/chip.hpp"
#include "tests/support/sm100.hpp"
#include "tests/support/stack_case.hpp"

namespace blockjit::test {
namespace {

using Sm100Stacks = OnSm100<>;

TEST_F(Sm100Stacks, AGateAndAQuantizedOutputFollowIt) {
  for (const char* keys :
       {"a=nvfp4:swizzled b=nvfp4:swizzled out=nvfp4:swizzled gate=silu variant=tmem-128x128-pair",
        "a=e4m3:1x128 b=e4m3:128x128 out=bf16 gate=gpt_oss bias=bf16 variant=tmem-32x128"}) {
    const GemmSpec spec = parse_gemm(std::string("gemm n=320 k=288 ") + keys);
    GroupedCase call(spec, 140);
    call.run(place().compile(spec), Weights::in_place);
    EXPECT_TRUE(call.is_right()) << keys;
  }
}

void expect_groups_right(const Place& place, const std::string& keys) {
  // Out of order, with gaps and an empty group. One starts on an atom of scales, and one is higher
  // than any tile. The last ends with the matrix.
  const std::vector<Range> ranges{{128, 270}, {3, 37}, {-9, 0}, {41, 5}, {0, 1}, {401, 130}};
  const GemmSpec spec = parse_gemm("gemm n=264 k=544 groups=6 " + keys);
  GroupedCase call(spec, 531, ranges, {.alphas = spec.n});
  const GemmKernel kernel = place.compile(spec);
  call.run(kernel, Weights::in_place);
  EXPECT_TRUE(call.is_right()) << keys;

  // Blocks that have no task must still free their tensor memory.
  const std::vector<Range> empty(ranges.size());
  call.set_ranges(empty, empty);
  call.run(kernel, Weights::in_place);
  EXPECT_TRUE(call.is_right()) << keys;
}

TEST_F(Sm100Stacks, EachGroupTakesItsOwnRowsAndWeightsAndWritesNoOtherRow) {
  for (const char* keys :
       {"a=nvfp4:swizzled b=nvfp4:swizzled out=bf16 bias=f32 variant=tmem-256x128-pair",
        "a=mxfp4 b=mxfp4 out=f16 variant=tmem-64x128",
        "a=e4m3:1x128 b=e4m3:128x128 out=bf16 bias=bf16 variant=tmem-128x128-pair",
        "a=e4m3:1x128:e8m0 b=e4m3:128x128:e8m0 out=f32 variant=tmem-32x128"}) {
    expect_groups_right(place(), keys);
  }
  if (is_simulated() && !full_run()) return;
  for (const char* formats : {"a=nvfp4:swizzled b=nvfp4", "a=mxfp8:swizzled b=mxfp8:swizzled",
                              "a=e4m3:1x128:colmajor b=e4m3:128x128"}) {
    for (const char* variant : kSm100Variants)
      expect_groups_right(place(), fmt::format("{} out=bf16 variant={}", formats, variant));
  }
}

TEST_F(Sm100Stacks, ALayerOfExpertsRunsOnIt) {
  for (const char* keys : {"a=nvfp4:swizzled b=nvfp4:swizzled variant=tmem-16x128",
                           "a=e4m3:1x128 b=e4m3:128x128 variant=tmem-64x128"}) {
    const ExpertsSpec spec =
        Spec::parse(std::string("experts count=4 top_k=2 hidden=288 inner=160 out=f32 gate=silu ") +
                    keys)
            .experts();
    ExpertsCase call(spec, random_ids(spec, 41), {.alphas = 2});
    call.run(place().compile(spec), Weights::in_place);
    EXPECT_TRUE(call.is_right()) << keys;
  }
}

// A pinned variant leaves K whole, so only a promoted one writes planes of sums.
TEST_F(Sm100Stacks, APromotedVariantSplitsKForFewTokens) {
  const ExpertsSpec spec =
      Spec::parse(
          "experts m=1 count=2 top_k=1 hidden=2080 inner=32 a=mxfp8 b=mxfp8 out=f32 gate=silu")
          .experts();
  const TemporaryFolder folder;
  RuntimeOptions options = isolated_options();
  options.cache_dir = folder.path();
  const Target target = place().target();
  const Spec gate_up = parts_of(spec, target).front();
  store_winner(CacheFolder(folder.path()), gate_up, target,
               {Machine::of(place().device, Settings(options)), {1, 16}, "tmem-16x128"});
  const Plan plan = make_plan(gate_up, target, chip_of(place().device, target));
  EXPECT_GT(
      std::ranges::find(plan.variants, "tmem-16x128", &Variant::name)->group_split.parts_for(1), 1);

  Runtime runtime(options);
  const ExpertsKernel kernel = runtime.compile(spec, place().device);
  EXPECT_EQ(kernel.variant(1), "tmem-16x128");
  ExpertsCase call(spec, {1});
  call.run(kernel, Weights::in_place);
  EXPECT_TRUE(call.is_right());
}

}  // namespace
}  // namespace blockjit::test
