// How well the plans for real models fill each card. Nothing is compiled.

#include <fmt/format.h>

#include "codegen/plan.hpp"
#include "codegen/target_table.hpp"
#include "tests/support/helpers.hpp"

namespace blockjit::test {
namespace {

using Shape = std::pair<std::int64_t, std::int64_t>;

/// The n and k of each layer, alone and fused.
// clang-format off
const std::set<Shape> kLayers{
    // DeepSeek-V3 and Kimi-K2
    {1536, 7168}, {576, 7168}, {2112, 7168}, {24576, 1536}, {12288, 1536}, {32768, 512}, {16384, 512},
    {7168, 16384}, {7168, 8192}, {18432, 7168}, {36864, 7168}, {7168, 18432}, {2048, 7168},
    {4096, 7168}, {7168, 2048},
    // DeepSeek-V4-Flash
    {1024, 4096}, {512, 4096}, {1536, 4096}, {32768, 1024}, {8192, 1024}, {4096, 8192}, {2048, 4096},
    {4096, 4096}, {4096, 2048},
    // Qwen3-30B-A3B
    {512, 2048}, {5120, 2048}, {768, 2048}, {1536, 2048}, {2048, 768},
    // GLM-4.5-Air
    {12288, 4096}, {14336, 4096}, {4096, 12288}, {10944, 4096}, {21888, 4096}, {4096, 10944},
    {1408, 4096}, {2816, 4096}, {4096, 1408},
    // gpt-oss
    {5760, 2880}, {2880, 2880}, {5120, 2880}, {2880, 4096},
    // Granite 3.1 1B
    {1024, 1024}, {512, 1024}, {2048, 1024}, {1024, 512},
    // Llama 3.1 8B, Mixtral and Llama 4
    {6144, 4096}, {28672, 4096}, {4096, 14336}, {5120, 5120}, {7168, 5120}, {16384, 5120}, {5120, 8192},
    // DeepSeek-V3 on 8 ranks
    {3072, 1536}, {4096, 512}, {4608, 7168}, {7168, 2304}, {512, 7168}, {7168, 256}};
// clang-format on

constexpr std::array kFormats{"a=e4m3:1x128 b=e4m3:128x128", "a=bf16 b=e4m3:128x128",
                              "a=bf16 b=nvfp4", "a=nvfp4:swizzled b=nvfp4:swizzled",
                              "a=mxfp8 b=mxfp8"};

Spec spec_of(const Shape& shape, const char* formats) {
  return Spec::parse(fmt::format("gemm n={} k={} out=bf16 {}", shape.first, shape.second, formats));
}

/// Deals the tasks out in waves. A wave of parts is shorter than one of whole tiles.
double busy_share(const TileGrid& grid, std::int64_t m, int sms) {
  const TileShares shares = grid.shares(m);
  std::int64_t length = 0;
  for (std::int64_t first = 0; first < shares.tasks(); first += grid.usable_sms())
    length += first < shares.whole_tiles ? shares.parts : 1;
  const std::int64_t work = ceil_div(m, grid.tile_m) * ceil_div(grid.n, grid.tile_n) * shares.parts;
  return static_cast<double>(work) / static_cast<double>(length * sms);
}

/// Every tile's height is a multiple of 8, so the sizes between these have the same tiles.
std::vector<std::int64_t> sizes_in(const MRange& range) {
  std::vector<std::int64_t> sizes;
  for (std::int64_t m = range.min; m <= std::min<std::int64_t>(range.max, 4096); m += 8)
    sizes.push_back(m);
  return sizes;
}

void expect_busy(const Shape& shape, const char* formats, Target target, int sms) {
  const Spec spec = spec_of(shape, formats);
  const Plan plan = make_plan(spec, target, {.sms = sms});
  for (const Bucket& bucket : plan.buckets) {
    const Variant& variant = plan.variants[bucket.variant];
    for (const std::int64_t m : sizes_in(bucket.m)) {
      const std::int64_t pieces =
          ceil_div(m, 64) * ceil_div(shape.first, 64) * ceil_div(shape.second, 256);
      if (pieces < sms) continue;
      const double share = busy_share(variant.tiles.value_or(TileGrid{}), m, sms);
      // Two steps of K can be cut only in two.
      if (share >= (shape.second <= 256 ? 0.5 : 0.75)) continue;
      ADD_FAILURE() << fmt::format(
          "{} at M={} on {} with {} SMs: {} keeps {:.2f} busy, which is too few", to_string(spec),
          m, target.name(), sms, variant.name, share);
      return;
    }
  }
}

struct Card {
  std::string_view target;
  int sms;
};

// NOLINTNEXTLINE(readability-identifier-naming): GoogleTest's name.
void PrintTo(const Card& card, std::ostream* stream) { *stream << card.target << ", " << card.sms; }

class CudaOccupancy : public testing::TestWithParam<Card> {};

TEST_P(CudaOccupancy, EveryLayerKeepsThreeQuartersOfTheSmsBusyUnlessItIsSmallerThanTheCard) {
  for (const Shape& shape : kLayers) {
    for (const char* formats : kFormats)
      expect_busy(shape, formats, Target(GetParam().target), GetParam().sms);
  }
}

std::vector<Card> cards() {
  // An H100 PCIe, an H20, an L40S, an L4, an RTX PRO 6000 and an RTX 5080.
  std::vector<Card> all{{"sm_90a", 114}, {"sm_90a", 78},   {"sm_89", 142},
                        {"sm_89", 58},   {"sm_120a", 188}, {"sm_120a", 84}};
  for (const Target target : Target::all()) {
    if (is_cuda(target)) all.push_back({target.name(), target_info(target).nominal_sms});
  }
  return all;
}

INSTANTIATE_TEST_SUITE_P(Cards, CudaOccupancy, testing::ValuesIn(cards()), [](const auto& card) {
  return fmt::format("{}_{}", card.param.target, card.param.sms);
});

TEST(CudaCards, AnySmCountChoosesAmongWhatAPrewarmBuilds) {
  for (const char* name : {"sm_80", "sm_90a", "sm_120a"}) {
    for (const Shape& shape : {Shape{4096, 7168}, Shape{7168, 256}}) {
      const Spec spec = spec_of(shape, kFormats[0]);
      const Plan prewarmed = make_plan(spec, Target(name), {});
      for (int sms = 1; sms <= 200; sms += 7) {
        const Plan plan = make_plan(spec, Target(name), {.sms = sms});
        for (const Bucket& bucket : plan.buckets) {
          const std::string& chosen = plan.variants[bucket.variant].name;
          const auto built = std::ranges::find(prewarmed.variants, chosen, &Variant::name);
          ASSERT_NE(built, prewarmed.variants.end()) << chosen;
          const MRange range = built->eligible_m.value_or(MRange{1, 0});
          EXPECT_TRUE(range.min <= bucket.m.min && bucket.m.max <= range.max) << chosen;
        }
      }
    }
  }
}

TEST(CudaCards, AnH100PcieGetsOtherVariantsThanAnSxm) {
  const auto variant_on = [](int sms) {
    const Plan plan = make_plan(spec_of({4096, 7168}, kFormats[0]), Target("sm_90a"), {.sms = sms});
    return plan.variants[plan.buckets.front().variant].name;
  };
  EXPECT_NE(variant_on(114), variant_on(132));
}

}  // namespace
}  // namespace blockjit::test
