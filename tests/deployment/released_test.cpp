// What users stored with each release: see tests/released/README.md.

#include "codegen/temporary_folder.hpp"
#include "tests/support/gemm_case.hpp"
#include "tests/support/helpers.hpp"
#include "tests/support/host.hpp"

namespace blockjit::test {
namespace {

TEST(Released, AFolderOfTheFirstFormatRebuildsWithItsTunedVariant) {
  if (!has_xbyak()) GTEST_SKIP() << kNoXbyak;
  const TemporaryFolder folder;
  copy(std::filesystem::path(BLOCKJIT_SOURCE) / "tests/released/folder_1", folder.path(),
       std::filesystem::copy_options::recursive);
  RuntimeOptions options = isolated_options();
  options.cache_dir = folder.path();
  Runtime(options).rebuild();

  std::string configs;
  for (const CacheEntry& entry : list_cache(folder.path())) configs += entry.config + "\n";
  // The planner chooses that variant for no M of this spec.
  EXPECT_THAT(
      configs,
      testing::AllOf(testing::HasSubstr("variant=half-64x24 target=avx2"),
                     testing::ContainsRegex("\\bquantize k=256 [^\n]*target=generic"),
                     testing::HasSubstr("dequantize k=256"), testing::HasSubstr("relayout k=256")));
}

}  // namespace
}  // namespace blockjit::test
