// A call splits the tiles of its last wave along K.

#include "codegen/temporary_folder.hpp"
#include "runtime/chip.hpp"
#include "tests/gpu/mirror.hpp"
#include "tests/support/gemm_case.hpp"

namespace blockjit::test {
namespace {

TileGrid grid_of(const GemmSpec& spec, const Place& place) {
  const Plan plan = make_plan(spec, place.target(), chip_of(place.device, place.target()));
  return plan.variants[plan.buckets.front().variant].tiles.value_or(TileGrid{});
}

/// The spec with a ragged n whose tiles are one full wave on this card, and one tile more.
GemmSpec one_tile_past_a_wave(GemmSpec spec, const Place& place) {
  const TileGrid grid = grid_of(spec, place);
  spec.n = grid.usable_sms() * grid.residents * grid.tile_n + 13;
  return spec;
}

TEST(LastWave, WholeTilesAndSplitOnesShareALaunch) {
  const std::vector<std::array<const char*, 2>> cases{
      {"sm_", "m=60 a=bf16 b=nvfp4 out=bf16 variant=split-64x128"},
      {"sm_", "m=3 a=e4m3:1x128 b=e4m3:128x128 out=f32 variant=split-16x64"},
      {"sm_90a", "m=100 a=e4m3:1x128 b=e4m3:128x128:bf16 out=bf16 variant=tma-128x128"},
      {"sm_90a", "m=60 a=e4m3:1x128 b=e4m3:128x128 out=f32 variant=tma-64x48-pair"},
      {"sm_90a", "m=50 a=bf16 b=nvfp4 out=bf16 variant=swap-64x128"},
      {"sm_12", "m=60 a=nvfp4:swizzled b=nvfp4 out=bf16 variant=tma-64x64"}};
  for (const auto& [target, keys] : cases) {
    for (const Place& place : places_of(target)) {
      const GemmSpec spec =
          one_tile_past_a_wave(parse_gemm(std::string("gemm n=1 k=2848 bias=f32 ") + keys), place);
      const TileShares shares = grid_of(spec, place).shares(spec.m.max);
      ASSERT_TRUE(shares.whole_tiles > 0 && shares.parts > 1) << to_string(spec);
      GemmCase call(spec, spec.m.max, {.alpha = Alpha::per_column});
      call.run(place.compile(spec), Weights::in_place);
      EXPECT_TRUE(call.is_right()) << place.target().name();
    }
  }
}

TEST(LastWave, ALargeMLeavesKWholeIfItsWorkspaceIsMissingOrSmall) {
  const Place& place = places().front();
  const GemmSpec spec = parse_gemm("gemm m=65 n=40 k=4096 a=bf16 b=e4m3:64x64 out=f32");
  ASSERT_GT(grid_of(spec, place).shares(65).parts, 1);
  const GemmKernel kernel = place.compile(spec);
  GemmCase call(spec, 65);
  Mirror mirror(place.device);
  GemmArgs args = mirror.add(kernel, call.args());
  for (const Workspace& workspace : {Workspace{}, mirror.workspace(64)}) {
    args.workspace = workspace;
    call.out.erase();
    mirror.upload();
    kernel(args);
    mirror.download();
    EXPECT_TRUE(call.is_right());
  }
}

TEST(LastWave, APrewarmWithNoGpuHasWhatThisCardChooses) {
  const GemmSpec spec =
      parse_gemm("gemm m=1..16 n=1280 k=2048 a=e4m3:1x128 b=e4m3:128x128 out=bf16");
  for (const Place& place : places()) {
    const TemporaryFolder folder;
    RuntimeOptions options = isolated_options();
    options.cache_dir = folder.path();
    Runtime(options).prewarm({spec}, {.targets = {place.target()}});
    options.jit = false;
    EXPECT_NO_THROW(static_cast<void>(Runtime(options).compile(spec, place.device)));
  }
}

}  // namespace
}  // namespace blockjit::test
