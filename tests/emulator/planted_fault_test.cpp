// Each kind of fault that the emulated tests look for does fail them.

#include "tests/emulator/guest.hpp"
#include "tests/support/altered_code.hpp"
#include "tests/support/helpers.hpp"

namespace blockjit::test {
namespace {

using namespace std::string_view_literals;

auto fails_by(const char* fault) {
  return testing::ThrowsMessage<std::runtime_error>(testing::HasSubstr(fault));
}

class PlantedFault : public testing::Test {
 protected:
  static constexpr std::string_view kReleaseTiles = "\xC4\xE2\x78\x49\xC0";

  void run_altered(std::string_view from, std::string_view to) {
    call.run(with_altered_code(call.spec, amx, from, to), Weights::in_place);
  }

  Target amx{"amx"};
  Guest guest{amx};
  GemmCase call{parse_gemm("gemm n=40 k=128 a=bf16 b=e4m3:128x128 out=f32 variant=tile-64x64"), 20};
};

TEST_F(PlantedFault, NoneGivesTheRightResult) {
  run_altered(kReleaseTiles, kReleaseTiles);
  EXPECT_TRUE(call.is_right());
}

// These are the low bytes of the bf16 for codes 8 to 11, and for every 16th code after them.
TEST_F(PlantedFault, AWrongEntryInADecodersTableGivesAWrongResult) {
  run_altered("\x80\x90\xA0\xB0", "\x80\x90\xA0\xC0");
  EXPECT_FALSE(call.is_right());
}

TEST_F(PlantedFault, ATileOfTheWrongHeightIsRefused) {
  EXPECT_THAT([&] { run_altered("\x10\x10\x10\x10\0\0\0\0"sv, "\x10\x10\x10\x0F\0\0\0\0"sv); },
              fails_by("illegal instruction"));
}

TEST_F(PlantedFault, TilesThatAreNotReleasedAreNoticed) {
  EXPECT_THAT([&] { run_altered(kReleaseTiles, "\x90\x90\x90\x90\x90"); },
              fails_by("not released"));
}

TEST_F(PlantedFault, AReadPastAViewMeetsItsGuardPage) {
  GemmArgs args = call.args();
  const auto* codes = static_cast<const std::byte*>(args.b.values().data());
  args.b = {TensorView(codes + 1, e4m3, {40, 128}), args.b.scales()};
  const GemmKernel kernel = with_altered_code(call.spec, amx, kReleaseTiles, kReleaseTiles);
  EXPECT_THAT([&] { kernel(args); }, fails_by("segmentation fault"));
}

TEST_F(PlantedFault, EachCpuRefusesTheNextTargetsInstructions) {
  call.spec.variant = "";
  for (const auto& [cpu, code] : {std::pair{"avx512", "avx512_bf16"}, {"avx512_bf16", "amx"}}) {
    Guest older{Target(cpu)};
    RuntimeOptions options = isolated_options();
    options.cpu_target = Target(code);
    Runtime runtime(options);
    EXPECT_THAT([&] { call.run(runtime.compile(call.spec), Weights::in_place); },
                fails_by("illegal instruction"));
  }
}

}  // namespace
}  // namespace blockjit::test
