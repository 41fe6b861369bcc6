// Runs the built programs as a user would.

#include <set>

#include "codegen/text.hpp"
#include "runtime/cache/entry.hpp"
#include "tests/support/command.hpp"
#include "tests/support/entries.hpp"
#include "tests/support/gemm_case.hpp"
#include "tests/support/host.hpp"
#include "tests/support/safetensors_bytes.hpp"
#include "tests/support/variable.hpp"

namespace blockjit::test {
namespace {

using testing::HasSubstr;

const std::string kLayer = "n=64 k=256 a=bf16 b=e4m3:128x128 out=f32";

TEST_F(Command, InfoNamesTheTargetCompilerAndCache) {
  ASSERT_EQ(run("blockjit info"), 0) << err;
  EXPECT_THAT(out, testing::AllOf(HasSubstr(kFastTarget), HasSubstr(kOnArm ? "LLVM" : "xbyak"),
                                  HasSubstr("/cache (writable)")));
  EXPECT_THAT(
      run_json(R"(blockjit info --cache-dir 'a"\b')")["caches"][0]["path"].get<std::string>(),
      testing::EndsWith(R"(/a"\b)"));
}

TEST_F(Command, CommonSlipsAreAnsweredWithWhatToType) {
  for (const auto& [typed, answer] : std::vector<std::pair<std::string, std::string>>{
           {"check scale.cpp", "'template file=scale.cpp ...'"},
           {"check template file=scale.cpp", "quotes: 'template file=...'"},
           {"check 'quantize k=128 in=bf16 out=fp8'", "e4m3:1x128 for activations"},
           {"convert owner/model out --to fp8", "hf download owner/model --local-dir"}}) {
    EXPECT_NE(run("blockjit " + typed), 0);
    EXPECT_THAT(err, HasSubstr(answer));
  }
}

TEST_F(Command, BenchSamplesTheRangeAndPrintsItsFields) {
  const json rows = run_json("blockjit bench 'gemm m=2..5 " + kLayer + "' --in-place --threads 1");
  std::vector<int> sizes;
  for (const json& row : rows) {
    sizes.push_back(row.at("m"));
    EXPECT_EQ(row.at("spec"), "gemm m=2..5 " + kLayer);
    EXPECT_EQ(row.at("target"), shared_runtime().target().name());
    EXPECT_EQ(row.at("threads"), 1);
    EXPECT_LT(row.at("error"), 1e-5);
    for (const char* field : {"error", "gbps", "roofline"}) EXPECT_GT(row.at(field), 0) << field;
    EXPECT_NEAR(row.at("gflops").get<double>() * row.at("seconds").get<double>() * 1e9,
                2.0 * sizes.back() * 64 * 256, 1);
  }
  EXPECT_EQ(sizes, (std::vector{2, 4, 5}));
}

TEST_F(Command, BenchTimesEveryVariantAndMarksTheChosenOne) {
  const std::string spec = "'gemm m=4 " + kLayer + "'";
  const json plan = run_json("blockjit inspect " + spec)[0];
  json names;
  for (const json& row : run_json("blockjit bench --variants " + spec)) {
    names.push_back(row.at("variant"));
    EXPECT_EQ(row.at("chosen"), row.at("variant") == plan["buckets"][0]["variant"]);
  }
  EXPECT_EQ(names, plan["variants"]);
}

TEST_F(Command, InspectDisassembles) {
  if (!has_xbyak()) GTEST_SKIP() << kNoXbyak;
  ASSERT_EQ(run("blockjit inspect 'gemm " + kLayer + "' --target avx2 --asm"), 0) << err;
  EXPECT_THAT(out, testing::AllOf(HasSubstr("M = 4: "), HasSubstr("multiply_packed_4x24:"),
                                  HasSubstr("vfmadd231ps")));
  EXPECT_THAT(out, testing::Not(testing::AnyOf(HasSubstr(" call "), HasSubstr("zmm"))));
}

TEST_F(Command, AmxLoadsAtMostOneTileForEachMultiply) {
  if (!has_xbyak()) GTEST_SKIP() << kNoXbyak;
  for (const std::string formats :
       {"a=bf16 b=e4m3:128x128", "a=nvfp4 b=nvfp4", "a=mxfp8 b=mxfp4"}) {
    ASSERT_EQ(run("blockjit inspect 'gemm m=512 n=4096 k=4096 out=bf16 " + formats +
                  "' --target amx --asm"),
              0)
        << err;
    const std::vector<std::string_view> all = words(out);
    EXPECT_GT(std::ranges::count(all, "tdpbf16ps"), 0);
    EXPECT_LE(std::ranges::count(all, "tileloadd"), std::ranges::count(all, "tdpbf16ps"));
  }
}

TEST_F(Command, PrewarmedKernelsRunInAnotherProcessWithCompilingOff) {
  const Variable target("BLOCKJIT_CPU_TARGET", kFastTarget.c_str());
  write_file(folder.path() / "specs",
             "\xEF\xBB\xBF# layers\r\n\r\nGEMM\tm=1 " + kLayer + " # first\r\ngemm m=1 " + kLayer);
  const json cold = run_json("blockjit prewarm --manifest specs --jobs 2 --target " + kFastTarget +
                             "," + kFastTarget);
  const json warm = run_json("blockjit prewarm --manifest specs");
  const int variants = kOnArm ? 1 : 2;  // Each vendor of x86 CPUs has its own.
  EXPECT_EQ(cold.at("compiled"), variants);
  EXPECT_EQ(cold.at("cached"), 0);
  EXPECT_EQ(warm.at("compiled"), 0);
  EXPECT_EQ(warm.at("cached"), variants);
  EXPECT_EQ(run("BLOCKJIT_JIT=off blockjit bench --manifest specs"), 0) << err;
  EXPECT_EQ(run("BLOCKJIT_JIT=off blockjit bench 'gemm m=9 " + kLayer + "'"), 1);
  EXPECT_THAT(err, HasSubstr("Run: blockjit prewarm"));
}

TEST_F(Command, PrewarmCountsASharedVariantOnce) {
  const std::string command =
      "blockjit prewarm --jobs 2 'gemm " + kLayer + "' 'gemm m=1..9 " + kLayer + "'";
  const json cold = run_json(command);
  EXPECT_EQ(cold.at("cached"), 0);
  EXPECT_EQ(cold.at("compiled"), run_json("blockjit info")["caches"][0]["entries"]);
  EXPECT_EQ(run_json(command).at("cached"), cold.at("compiled"));
}

TEST_F(Command, PrewarmCountsAFailureAndGoesOn) {
  const std::string blocked = "blockjit prewarm --json 'dequantize k=4 in=e4m3:2x2 out=f32'";
  ASSERT_EQ(run(blocked + " >out && entry=$(echo cache/*.bjk) && rm $entry && mkdir -p $entry/x"),
            0);
  EXPECT_EQ(run(blocked + " 'gemm " + kLayer + "'"), 1);
  EXPECT_EQ(json::parse(out).at("failed"), 1);
  EXPECT_GT(json::parse(out).at("compiled"), 0);
}

const std::string kCasts =
    "'quantize m=3 k=64 in=bf16 out=nvfp4:swizzled' 'dequantize m=3 k=64 in=mxfp8 out=f16' "
    "'relayout m=3 k=64 in=nvfp4 out=nvfp4:swizzled'";

TEST_F(Command, BenchTimesTheOtherOpsAgainstMemcpy) {
  const json rows = run_json("blockjit bench --variants " + kCasts);
  ASSERT_EQ(rows.size(), 3);
  for (const json& row : rows) {
    EXPECT_EQ(row.at("error"), 0);
    EXPECT_EQ(row.at("gflops"), 0);
    for (const char* field : {"seconds", "gbps", "roofline"}) EXPECT_GT(row.at(field), 0) << field;
  }
}

TEST_F(Command, BenchTimesStartUpAndLeavesTheCacheAlone) {
  const json row = run_json("blockjit bench --startup 'relayout k=64 in=nvfp4 out=nvfp4'").at(0);
  for (const char* field : {"compile_seconds", "hit_seconds", "ratio"}) EXPECT_GT(row.at(field), 0);
  EXPECT_FALSE(std::filesystem::exists(folder.path() / "cache"));
}

TEST_F(Command, InspectShowsTheIrAndTheCodeOfAnLlvmKernel) {
  ASSERT_EQ(run("blockjit inspect --source --asm --target generic " + kCasts), 0) << err;
  EXPECT_THAT(err, HasSubstr("from the llvm back end"));
  EXPECT_THAT(out,
              testing::AllOf(HasSubstr("void @dequantize_task("), HasSubstr("dequantize_task:"),
                             HasSubstr("mulps xmm"), testing::Not(HasSubstr("ymm"))));
}

TEST_F(Command, PrewarmedKernelsOfEachOpPassCheckWithNoCompiling) {
  const std::string specs = kCasts + " 'gemm n=5 k=6 a=f32 b=e4m3:2x2 out=f32'";
  EXPECT_EQ(run_json("blockjit prewarm --target " + kBaseTarget + ",avx2 " + specs).at("compiled"),
            12);
  const std::string check =
      "BLOCKJIT_JIT=off BLOCKJIT_CPU_TARGET=" + kBaseTarget + " blockjit check ";
  EXPECT_EQ(run_json(check + specs).size(), 4);
  EXPECT_EQ(run(check + "'quantize k=8 in=f32 out=mxfp8'"), 1);
  EXPECT_THAT(
      err, HasSubstr("blockjit prewarm 'quantize k=8 in=f32 out=mxfp8' --target " + kBaseTarget));
}

TEST_F(Command, CheckRunsEveryOpAndWritesNoCache) {
  std::set<std::string> ops;
  for (const json& row : run_json("blockjit check")) {
    const std::string spec = row.at("spec");
    ops.insert(spec.substr(0, spec.find(' ')));
    EXPECT_EQ(row.at("passed"), true);
  }
  EXPECT_THAT(ops, testing::ElementsAre("dequantize", "experts", "gemm", "quantize", "relayout"));
  EXPECT_FALSE(std::filesystem::exists(folder.path() / "cache"));
}

TEST_F(Command, CheckAndBenchCatchAKernelThatGivesWrongBytes) {
  const std::string spec = "'quantize m=4 k=64 in=f32 out=mxfp4";
  ASSERT_EQ(run("blockjit prewarm " + spec + "'"), 0);
  ASSERT_EQ(run("blockjit prewarm --cache-dir other " + spec + " rounding=floor'"), 0);
  const auto file = [&](const char* cache) { return entries_in(folder.path() / cache).front(); };
  Entry planted = Entry::parse(read_file(file("cache")));
  planted.binary = Entry::parse(read_file(file("other"))).binary;
  write_file(file("cache"), planted.serialize());
  for (const char* command : {"blockjit check ", "blockjit bench "}) {
    EXPECT_EQ(run(command + spec + "'"), 1);
    EXPECT_THAT(err, HasSubstr("is wrong at M=4: byte"));
  }
}

TEST_F(Command, TheDefaultCacheIsPrivate) {
  ASSERT_EQ(run("umask 0; BLOCKJIT_CACHE_DIR= XDG_CACHE_HOME=$PWD blockjit prewarm 'gemm " +
                kLayer + "'"),
            0)
      << err;
  EXPECT_EQ(std::filesystem::status(folder.path() / "blockjit").permissions(),
            std::filesystem::perms::owner_all);
}

TEST_F(Command, BadUsageExitsWithTwoAndSaysWhy) {
  write_file(folder.path() / "specs", "gemm " + kLayer + "\n\ngemm n=x\n");
  for (const auto& [arguments, text] : std::vector<std::pair<std::string, const char*>>{
           {"", "subcommand"},
           {"bench", "no specs"},
           {"bench gemm n=4", "in quotes"},
           {"bench 'gemm n=4'", "k= is missing"},
           {"bench --threads 0", "--threads"},
           {"prewarm --manifest specs", "specs:3: gemm: n is 'x'"},
           {"prewarm --target z80 'gemm " + kLayer + "'", "unknown target 'z80'"},
           {"inspect 'gemm variant=x " + kLayer + "'", "variant is 'x'"},
       }) {
    EXPECT_EQ(run("blockjit " + arguments), 2) << arguments;
    EXPECT_THAT(err, HasSubstr(text));
    EXPECT_EQ(out, "");
  }
  EXPECT_FALSE(std::filesystem::exists(folder.path() / "cache"));
  EXPECT_EQ(run("blockjit prewarm --manifest absent"), 1);
  EXPECT_THAT(err, HasSubstr("cannot read absent: No such file"));
}

TEST_F(Command, TheExampleRunsALayerOfACheckpoint) {
  std::string data;
  for (int i = 0; i < 130 * 200; ++i) data += static_cast<char>(i * 37 % 127 + i % 2 * 128);
  data += "\x01\x3C\x40\x3B\x80\xBC\x10\x3D";  // Four bf16 scales.
  write_file(folder.path() / "model.safetensors",
             safetensors_bytes(
                 "{" + safetensors_entry("up.weight", "F8_E4M3", "130,200", 0, 26000) + "," +
                     safetensors_entry("up.weight_scale_inv", "BF16", "2,2", 26000, 26008) + "}",
                 data));
  ASSERT_EQ(run("run_layer model.safetensors"), 0) << out << err;
  EXPECT_THAT(out, HasSubstr("up: gemm n=130 k=200 a=f32 b=e4m3:128x128:bf16 out=f32"));
  EXPECT_EQ(run("run_layer model.safetensors down"), 1);
  EXPECT_THAT(err, HasSubstr("has no layer 'down'"));
}

TEST_F(Command, TheNvfp4ExampleAppliesEachOfModelOptsScales) {
  const auto first_output = [&](char block_scale, float weight_scale_2) {
    const std::array globals{weight_scale_2, 5.0F / 2688};
    write_file(
        folder.path() / "model.safetensors",
        safetensors_bytes("{" + safetensors_entry("up.weight", "U8", "1,8", 0, 8) + "," +
                              safetensors_entry("up.weight_scale", "F8_E4M3", "1,1", 8, 9) + "," +
                              safetensors_entry("up.weight_scale_2", "F32", "", 9, 13) + "," +
                              safetensors_entry("up.input_scale", "F32", "", 13, 17) + "}",
                          std::string("ABCDEFGH") + block_scale +
                              std::string(reinterpret_cast<const char*>(globals.data()), 8)));
    EXPECT_EQ(run("nvfp4_layer model.safetensors up"), 0) << err;
    EXPECT_THAT(out, HasSubstr("gemm n=1 k=16 a=nvfp4 b=nvfp4 out=f32"));
    return std::stod(out.substr(out.find(" = ") + 3));
  };
  EXPECT_NEAR(first_output(0x40, 3) / first_output(0x38, 1), 6, 1e-3);
}

}  // namespace
}  // namespace blockjit::test
