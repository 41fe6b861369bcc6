#include "runtime/cache/entry.hpp"
#include "tests/deployment/fixture.hpp"
#include "tests/support/host.hpp"

namespace blockjit::test {
namespace {

using Prewarm = Deployment;
using testing::AllOf;
using testing::HasSubstr;

const std::string kGemm = "gemm m=1..2 n=64 k=256 a=bf16 b=e4m3:128x128 out=f32";
const std::string kCast = "dequantize k=64 in=mxfp8 out=bf16";

/// No home, no NVRTC and no compiling. The engine itself leaves root.
const std::string kDeployed =
    "env -u HOME -u XDG_CACHE_HOME -u BLOCKJIT_CACHE_DIR BLOCKJIT_NVRTC=/absent BLOCKJIT_JIT=off "
    "BLOCKJIT_CACHE_PATH=moved ";
const std::string kMove = "mv cache moved && chmod -R a+rX . && chmod -R a-w moved";

bool has_simulator() {
  return fs::exists(fs::canonical("/proc/self/exe").parent_path() / "../cuda_sim/libcuda.so.1");
}

TEST_F(Prewarm, AMovedReadOnlyFolderServesAnotherUserAtEveryM) {
  write_llama(fp8_block(32, 32), 32, 96);
  run_json("blockjit prewarm --model src --tp 2");
  ASSERT_EQ(run(kMove), 0);
  EXPECT_EQ(run(kDeployed + "test-engine src 2 cpu" + (kSanitized ? "" : " every-m")), 0);
  EXPECT_EQ(err, "");
  EXPECT_EQ(json::parse(out).at("compiled"), 0);
  EXPECT_GT(json::parse(out).at("cached"), 0);
  EXPECT_EQ(run(kDeployed + "test-engine src 1 cpu"), 1);
  EXPECT_THAT(err, HasSubstr("Run: blockjit prewarm"));
  run("chmod -R u+w moved");
}

TEST_F(Prewarm, AMovedReadOnlyFolderServesAGpuWithNoNvrtc) {
  if (!has_simulator()) GTEST_SKIP() << "this build has no CUDA back end";
  write_llama(fp8_block(32, 32), 64, 64);
  const json cold = run_json("blockjit prewarm --model src --target sm_80");
  EXPECT_THAT(cold.at("oldest_driver").get<std::string>(), testing::MatchesRegex("1[2-9]\\.0"));
  ASSERT_EQ(run(kMove), 0);
  EXPECT_EQ(run(kDeployed + R"(LD_LIBRARY_PATH="$TEST_PROGRAMS/../cuda_sim" CUDA_SIM_DEVICES=80 )" +
                "test-engine src 1 cuda"),
            0)
      << err;
  EXPECT_EQ(json::parse(out).at("compiled"), 0);
  EXPECT_EQ(run(kDeployed + "blockjit prewarm --cache-dir moved"), 0) << err;
  EXPECT_THAT(out, AllOf(testing::StartsWith("0 compiled"), HasSubstr("The oldest driver")));
  run("chmod -R u+w moved");
}

TEST_F(Prewarm, AChosenOlderNvrtcReplacesWhatANewerOneMade) {
  if (!has_simulator()) GTEST_SKIP() << "this build has no CUDA back end";
  const std::string prewarm = "blockjit prewarm --target compute_80 '" + kCast + "'";
  const json cold = run_json(prewarm);
  const fs::path path = entries_in(cache).front();
  Entry newer = Entry::parse(read_file(path));
  newer.binary.compiler = "NVRTC 99.1";
  write_file(path, newer.serialize());
  EXPECT_EQ(run_json(prewarm).at("oldest_driver"), "99.1");
  const json again = run_json("BLOCKJIT_NVRTC='" BLOCKJIT_NVRTC_LIBRARY "' " + prewarm);
  EXPECT_EQ(again.at("compiled"), 1);
  EXPECT_EQ(again.at("oldest_driver"), cold.at("oldest_driver"));
}

TEST_F(Prewarm, AfterAnUpgradeTheFoldersManifestRebuildsEachSpecForItsTargets) {
  if (!has_xbyak()) GTEST_SKIP() << kNoXbyak;
  run_json("blockjit prewarm --target avx2 '" + kGemm + " variant=half-1x32'");
  run_json("blockjit prewarm --target generic,avx2 '" + kCast + "'");
  const auto before = contents_of(cache);
  for (const char* rebuild :
       {"blockjit prewarm", "blockjit prewarm --manifest cache/manifest.txt"}) {
    for (const fs::path& path : entries_in(cache)) {
      Entry old = Entry::parse(read_file(path));
      old.key = cache_key("an older generator's " + old.config);
      write_file(cache / (old.key + ".bjk"), old.serialize());
      fs::remove(path);
    }
    EXPECT_EQ(run_json("blockjit cache verify").at("stale"), 3);
    EXPECT_EQ(run_json(rebuild).at("compiled"), 3);
    EXPECT_EQ(run_json("blockjit cache prune").at("removed"), 3);
    EXPECT_EQ(contents_of(cache), before);
  }
  clear_cache(cache);
  EXPECT_EQ(Runtime(options()).rebuild().compiled, 3);
}

TEST_F(Prewarm, AFolderServesChipsWithAndWithoutVnni) {
  if (!has_xbyak()) GTEST_SKIP() << kNoXbyak;
  const Spec spec = Spec::parse("gemm m=1 n=64 k=64 a=int8:1x32 b=mxfp4 out=f32");
  Runtime(options()).prewarm({spec}, {.targets = {Target("avx2"), Target("avx512")}});
  std::string stored;
  for (const fs::path& path : entries_in(cache)) stored += read_file(path);
  for (const char* variant : {"integer-1x32", "vnni-1x32", "integer-1x64", "vnni-1x64"})
    EXPECT_NE(stored.find(variant), std::string::npos) << variant;
}

TEST_F(Prewarm, ReportsProgressAndStopsWhenThatThrows) {
  Runtime runtime(options());
  const std::vector specs{Spec::parse(kGemm), Spec::parse(kCast)};
  std::vector<std::int64_t> seen;
  const PrewarmReport report =
      runtime.prewarm(specs, {.jobs = 3, .progress = [&](std::int64_t done, std::int64_t total) {
                                seen.push_back(total - done);
                              }});
  EXPECT_EQ(std::ssize(seen), report.compiled + 1);
  EXPECT_EQ(seen.back(), 0);
  EXPECT_EQ(report.oldest_driver, 0);
  const auto stop = [](std::int64_t /*done*/, std::int64_t /*total*/) {
    throw std::range_error("");
  };
  EXPECT_THROW(runtime.prewarm(specs, {.progress = stop}), std::range_error);
  EXPECT_TRUE(fails_with(ErrorCode::invalid_argument, "jobs is 0",
                         [&] { return runtime.prewarm(specs, {.jobs = 0}); }));
}

TEST_F(Prewarm, ACapTooSmallForTheDeploymentIsAFailure) {
  EXPECT_EQ(run("BLOCKJIT_CACHE_MAX_SIZE=9K blockjit prewarm '" + kGemm + "'"), 1);
  EXPECT_THAT(err, HasSubstr("BLOCKJIT_CACHE_MAX_SIZE is 9216 bytes"));
}

TEST_F(Prewarm, ADeploymentThatJustFitsTheCapEvictsOnlyOlderEntries) {
  run_json("blockjit prewarm --cache-dir other '" + kGemm + "'");
  std::int64_t bytes = 0;
  for (const CacheEntry& entry : list_cache(folder.path() / "other")) bytes += entry.bytes;
  run_json("blockjit prewarm '" + kCast + "'");
  run_json("BLOCKJIT_CACHE_MAX_SIZE=" + std::to_string(bytes) + " blockjit prewarm '" + kGemm +
           "'");
  EXPECT_EQ(entries_in(cache).size(), entries_in(folder.path() / "other").size());
}

TEST_F(Prewarm, AVariantThatOneTargetOrReleaseLacksStopsNothingElse) {
  if (!has_xbyak()) GTEST_SKIP() << kNoXbyak;
  EXPECT_EQ(run("blockjit prewarm --target avx2,generic '" + kGemm + " variant=half-1x32'"), 1);
  EXPECT_THAT(out, testing::StartsWith("1 compiled, 0 cached, 1 failed"));
  write_file(cache / "manifest.txt", kGemm + " variant=gone # prewarmed for avx2\n" + kCast);
  EXPECT_EQ(run("blockjit prewarm"), 1);
  EXPECT_THAT(out, testing::StartsWith("1 compiled, 0 cached, 1 failed"));
}

TEST_F(Prewarm, ATargetNoteIsReadHoweverItIsTyped) {
  write_file(folder.path() / "typed", kCast + "#Prewarmed\tFOR  Generic,sm_90a");
  ASSERT_EQ(run("blockjit prewarm --manifest typed --print-manifest"), 0) << err;
  EXPECT_EQ(out, kCast + "  # prewarmed for generic\n" + kCast + "  # prewarmed for sm_90a\n");
}

TEST_F(Prewarm, AFewWordsThatStartLikeATargetNoteAreAComment) {
  write_file(folder.path() / "typed", kCast + " # prewarmed for the staging fleet, in May");
  ASSERT_EQ(run("blockjit prewarm --manifest typed --print-manifest"), 0) << err;
  EXPECT_EQ(out, kCast + "\n");
}

TEST_F(Prewarm, CheckingAFoldersManifestSkipsTheVariantsOfOtherTargets) {
  if (!has_xbyak()) GTEST_SKIP() << kNoXbyak;
  run_json("blockjit prewarm --target amx '" + kGemm + " variant=dot-4x48'");
  const std::string check =
      "BLOCKJIT_CPU_TARGET=" + kBaseTarget + " blockjit check --manifest cache/manifest.txt";
  EXPECT_EQ(run(check), 2);
  EXPECT_THAT(err, HasSubstr("every spec is for another target"));
  run_json("blockjit prewarm --target " + kBaseTarget + " '" + kCast + "'");
  EXPECT_EQ(run(check), 0) << err;
  EXPECT_THAT(out, HasSubstr("1 passed, 0 failed"));
  EXPECT_THAT(err, HasSubstr("manifest.txt:1: skipped, since it is for amx"));
}

TEST_F(Prewarm, ManyProcessesRecordOneManifestThatThenServesThem) {
  write_file(folder.path() / "record", "# mine, with no newline");
  const std::string runs =
      "for k in {1..12}; do blockjit check '" + kGemm +
      "' \"gemm m=1 n=8 k=$((k * 32)) a=f32 b=mxfp8 out=f32\" & all+=($!); done\n"
      "for one in ${all[@]}; do wait $one; done";
  ASSERT_EQ(run_script("export BLOCKJIT_RECORD=record BLOCKJIT_CACHE_DIR=other\n" + runs), 0)
      << err;
  EXPECT_THAT(text_of("record"), testing::StartsWith("# mine, with no newline\n"));
  EXPECT_EQ(occurrences(text_of("record"), "\n"), 14);
  EXPECT_EQ(read_manifest(folder.path() / "record").size(), 13);
  run_json("blockjit prewarm --manifest record");
  EXPECT_EQ(run_script("export BLOCKJIT_JIT=off\n" + runs), 0) << err;
}

TEST_F(Prewarm, AMissIsRecordedAndABadSpecIsNot) {
  RuntimeOptions recording = options();
  recording.record = folder.path() / "record";
  recording.jit = false;
  Runtime runtime(recording);
  EXPECT_THROW(std::ignore = runtime.compile(parse_gemm(kGemm)), Error);
  EXPECT_THROW(std::ignore = runtime.compile(parse_gemm(kGemm + " variant=x")), Error);
  EXPECT_EQ(text_of("record"), kGemm + "\n");
}

TEST_F(Prewarm, HowAManifestIsTypedChangesNothing) {
  write_file(folder.path() / "typed",
             "\xEF\xBB\xBF\r\n\tGemm\tOUT=F32  m=1..2 n=64 k=256 a=BF16 b=E4M3:128X128 \r\n \r\n" +
                 kCast + "# twice\r" + kGemm + "\n" + kCast);
  ASSERT_EQ(run("blockjit prewarm --manifest typed --print-manifest"), 0) << err;
  EXPECT_EQ(out, kGemm + "\n" + kCast + "\n");
  EXPECT_FALSE(fs::exists(cache));
}

TEST_F(Prewarm, ABadLineIsNamedWithTheValidWordsBeforeAnyCompiling) {
  for (const auto& [line, meant] : std::vector<std::pair<std::string, std::string>>{
           {"gmem n=1", "gemm"},
           {kCast + " # prewarmed for generik", "generic"},
           {"dequantise k=1", "dequantize"},
           {kGemm + " bais=f32", "bias"},
           {kGemm + " bias=fp16", "f16"},
           {kGemm + " variant=general-1x61", "general-1x16"},
           {"quantize k=64 in=f32 out=nvpf4", "nvfp4"},
           {"quantize k=64 in=f32 out=e4m3:tensr", "tensor"},
           {"quantize k=64 in=f32 out=mxfp4:swizled", "swizzled"},
           {"quantize k=64 in=f32 out=mxfp4 rounding=flor", "floor"}}) {
    write_file(folder.path() / "typed", std::string(kGemm).append("\r\n\r\n").append(line));
    EXPECT_EQ(run("blockjit prewarm --manifest typed"), 2);
    EXPECT_THAT(err, testing::ContainsRegex(
                         "typed:3: .*(one of|has|are|must be|only|expected|as in).*" + meant));
    EXPECT_FALSE(fs::exists(cache));
  }
}

}  // namespace
}  // namespace blockjit::test
