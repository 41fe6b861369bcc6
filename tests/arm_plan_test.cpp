// Which Arm GEMM serves each spec, and what its code holds. Nothing runs, so any host checks this.

#include <regex>

#include "codegen/plan.hpp"
#include "tests/support/command.hpp"

namespace blockjit::test {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::IsSupersetOf;
using testing::Not;

std::string spec_of(const std::string& rest) { return "gemm n=77 k=512 out=f32 " + rest; }

/// In order of M.
std::vector<std::string> chosen(const char* target, const char* formats, Chip chip = {}) {
  const Plan plan = make_plan(Spec::parse(spec_of(formats)), Target(target), chip);
  std::vector<std::string> names;
  names.reserve(plan.buckets.size());
  for (const Bucket& bucket : plan.buckets) names.push_back(plan.variants[bucket.variant].name);
  return names;
}

auto all_of(const std::string& multiplier) {
  return ElementsAre(multiplier + "-1x32", multiplier + "-2x32", multiplier + "-4x32",
                     multiplier + "-192x32");
}

TEST(ArmPlan, EachVariantServesTheRowsThatItsTaskHolds) {
  const Plan plan = make_plan(Spec::parse(spec_of("a=bf16 b=mxfp4")), Target("neon"), {});
  std::vector<std::int64_t> last_rows;
  last_rows.reserve(plan.buckets.size());
  for (const Bucket& bucket : plan.buckets) last_rows.push_back(bucket.m.max);
  EXPECT_THAT(last_rows, ElementsAre(1, 2, 4, MRange{}.max));
}

TEST(ArmPlan, OperandsThatAreExactInBf16AreMultipliedAsThat) {
  for (const char* formats : {"a=bf16 b=e4m3:128x128", "a=bf16 b=nvfp4", "a=bf16 b=bf16",
                              "a=e4m3:1x128 b=e4m3:128x128", "a=mxfp8 b=mxfp4"}) {
    EXPECT_THAT(chosen("neon_bf16", formats),
                ElementsAre("bfdot-1x32", "bfmmla-2x32", "bfmmla-4x32", "bfmmla-192x32"))
        << formats;
    EXPECT_THAT(chosen("neon", formats, kFullestChip), all_of("fmla")) << formats;
  }
}

TEST(ArmPlan, F16AndF32OperandsAreNeverNarrowed) {
  for (const char* formats : {"a=f32 b=e4m3:128x128", "a=f16 b=mxfp4", "a=bf16 b=f16"})
    EXPECT_THAT(chosen("neon_bf16", formats), all_of("fmla")) << formats;
}

TEST(ArmPlan, Fp4WeightsMeetInt8AndFp4ActivationsAsIntegers) {
  for (const char* formats : {"a=int8:1x32 b=mxfp4", "a=mxfp4 b=mxfp4"}) {
    EXPECT_THAT(chosen("neon_bf16", formats),
                ElementsAre("sdot-1x32", "smmla-2x32", "smmla-4x32", "smmla-192x32"));
  }
  EXPECT_THAT(chosen("neon_bf16", "a=int8:1x32 b=nvfp4"),
              ElementsAre("sdot-1x32", "smmla-2x32", "smmla-4x32", "bfmmla-192x32"));
}

TEST(ArmPlan, NeonListsSdotOnlyForAChipThatHasIt) {
  const char* const formats = "a=int8:1x32 b=mxfp4";
  const Spec spec = Spec::parse(spec_of(formats));
  EXPECT_THAT(chosen("neon", formats), all_of("fmla"));
  EXPECT_THAT(variant_names(spec, Target("neon"), {}), Not(Contains("sdot-1x32")));
  EXPECT_THAT(chosen("neon", formats, {.has_vnni = true}), all_of("sdot"));
  EXPECT_THAT(variant_names(spec, Target("neon"), {.has_vnni = true}),
              IsSupersetOf({"fmla-1x32", "general-1x16"}));
}

TEST(ArmPlan, OtherFormatsTakeTheGeneralGemm) {
  for (const char* formats : {"a=bf16 b=e5m2:row", "a=bf16 b=e4m3:3x5", "a=bf16 b=f32"}) {
    EXPECT_THAT(chosen("neon_bf16", formats), testing::Each(testing::StartsWith("general-")))
        << formats;
  }
}

class ArmCode : public Command {
 protected:
  /// The name of each instruction, in the variants that the spec chooses.
  std::set<std::string> instructions(const std::string& target, const std::string& rest) {
    EXPECT_EQ(run("blockjit inspect --asm --target " + target + " '" + spec_of(rest) + "'"), 0)
        << err;
    const std::regex instruction(R"( +[0-9a-f]+  (\S+).*)");
    std::set<std::string> names;
    std::istringstream lines(out);
    std::smatch found;
    for (std::string line; std::getline(lines, line);) {
      if (std::regex_match(line, found, instruction)) names.insert(found[1]);
    }
    return names;
  }
};

TEST_F(ArmCode, HoldsTheLookupsAndTheMultipliesOfItsVariant) {
  EXPECT_THAT(instructions("neon_bf16", "a=bf16 b=e4m3:128x128"),
              IsSupersetOf({"tbl", "tbx", "bfdot", "bfmmla"}));
  EXPECT_THAT(instructions("neon_bf16", "a=int8:1x32 b=mxfp4"),
              IsSupersetOf({"tbl", "sdot", "smmla"}));
  EXPECT_THAT(instructions("neon", "a=int8:1x32 b=mxfp4 variant=sdot-192x32"), Contains("sdot"));
}

TEST_F(ArmCode, NeonNeedsNoLaterExtension) {
  for (const char* rest : {"a=bf16 b=nvfp4", "a=f16 b=f16", "a=int8:1x32 b=mxfp4 variant=fmla-1x32",
                           "a=int8:1x32 b=mxfp4 variant=fmla-192x32"}) {
    const std::set<std::string> names = instructions("neon", rest);
    EXPECT_THAT(names, Contains("fmla")) << rest;
    EXPECT_THAT(names, Not(Contains(testing::ContainsRegex("dot|mmla|bfcvt|bfmlal|fmlal|<"))))
        << rest;
  }
}

}  // namespace
}  // namespace blockjit::test
