// The machine code of each kernel family, for each GPU target.

#include "codegen/plan.hpp"
#include "codegen/target_table.hpp"
#include "tests/support/command.hpp"

namespace blockjit::test {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

class CudaCode : public Command, public testing::WithParamInterface<const char*> {
 protected:
  void SetUp() override {
    if (run("command -v cuobjdump && command -v nvdisasm") != 0) {
      GTEST_SKIP() << "cuobjdump and nvdisasm are not on the PATH; './run test' installs them";
    }
  }

  /// Checks that no variant spills, and that all but the one for any alignment match `wanted`.
  void expect_code(const std::string& text, const testing::Matcher<std::string>& wanted) {
    const Spec spec = Spec::parse(text);
    const Target target(GetParam());
    const Plan plan = make_plan(spec, target, Vendor::other);
    for (std::size_t index = 0; index < plan.variants.size(); ++index) {
      const Variant& variant = plan.variants[index];
      SCOPED_TRACE(text + " variant=" + variant.name);
      write_file(folder.path() / "kernel.cubin",
                 variant.backend->generate(spec, target, variant.name, {}).code);
      ASSERT_EQ(run("cuobjdump --dump-resource-usage --dump-sass kernel.cubin"), 0) << err;
      EXPECT_TRUE(testing::Value(out, AllOf(HasSubstr("STACK:0"), Not(ContainsRegex("STACK:[1-9]")),
                                            Not(HasSubstr(" STL")))))
          << out.substr(0, 600);
      if (index != plan.unaligned) {
        EXPECT_TRUE(testing::Value(out, wanted)) << testing::DescribeMatcher<std::string>(wanted);
      }
    }
  }
};

TEST_P(CudaCode, GemmsUseTensorCoresAndAsynchronousCopiesAndDoNotSpill) {
  const auto gemm = [&](const std::string& formats, const char* product) {
    expect_code("gemm n=5120 k=5120 out=bf16 bias=f32 " + formats,
                AllOf(ContainsRegex(product), ContainsRegex("LDGSTS[.A-Z0-9]*\\.128")));
  };
  const bool has_fp8 =
      testing::Value(std::string(GetParam()), testing::AnyOf("sm_89", "sm_120a", "sm_121a"));
  const char* const f16_product = "HMMA\\.16816\\.F32 ";
  const char* const fp8_product = has_fp8 ? "QMMA\\.16832\\.F32\\.E4M3\\.E4M3" : f16_product;
  gemm("a=e4m3:1x128:colmajor b=e4m3:128x128", fp8_product);
  gemm("a=bf16 b=e4m3:128x128", "HMMA\\.16816\\.F32\\.BF16");
  gemm("a=bf16 b=nvfp4:swizzled", "HMMA\\.16816\\.F32\\.BF16");
  gemm("a=nvfp4:swizzled b=nvfp4:swizzled", f16_product);
  if (!full_run()) return;
  gemm("a=mxfp8:swizzled b=mxfp8:swizzled", fp8_product);
  gemm("a=e4m3:row b=e4m3:row", fp8_product);
  gemm("a=f16 b=mxfp4", f16_product);
  gemm("a=mxfp4 b=mxfp4", f16_product);
}

TEST_P(CudaCode, TheOtherOpsMoveSixteenBytesAtOnceAndDoNotSpill) {
  const auto loads = ContainsRegex("LDG\\.E[.A-Z0-9]*\\.128");
  const auto stores = ContainsRegex("STG\\.E[.A-Z0-9]*\\.128");
  expect_code("quantize k=7168 in=bf16 out=e4m3:128x128", loads);
  expect_code("quantize k=7168 in=f16 out=e4m3:tensor", loads);
  expect_code("quantize k=7168 in=bf16 out=nvfp4:swizzled", loads);
  expect_code("dequantize k=7168 in=mxfp4:swizzled out=bf16", stores);
  expect_code("relayout k=7168 in=nvfp4 out=nvfp4:swizzled", stores);
}

INSTANTIATE_TEST_SUITE_P(Targets, CudaCode,
                         testing::Values("sm_80", "sm_86", "sm_89", "sm_90a", "sm_100a", "sm_103a",
                                         "sm_120a", "sm_121a"),
                         [](const auto& target) { return target.param; });

}  // namespace
}  // namespace blockjit::test
