// Users' templates in manifests and folders, and under the commands.

#include <fmt/format.h>

#include "runtime/measure/tune.hpp"
#include "tests/support/own_templates.hpp"

namespace blockjit::test {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;
using TemplateDeployment = OwnTemplates;

/// Mode 1 is the reference. 2 is as right, 3 is a little off, 4 skips a row if M is 11, 5 does not
/// compile, and 6 writes past its output.
std::string swept_source(std::string_view modes, std::string_view more = "") {
  return fmt::format(R"(#pragma blockjit entry gather
#pragma blockjit sweep int Mode = {}
#pragma blockjit reference Mode = 1
#pragma blockjit input f32 table[9, 64]
#pragma blockjit input int32 ids[M] below 9
#pragma blockjit inout f32 y[M, 64]
#pragma blockjit tasks M
{}
static_assert(Mode != 5, "five is ruled out");
void gather(const Args& args, long row) {{
  if (Mode == 4 && args.M == 11 && row == 10) return;
  if (Mode == 6) args.y.data[args.M * 64] = 0;
  for (long k = 0; k < 64; ++k)
    args.y.row(row)[k] += args.table.row(args.ids.data[row])[k] * (Mode == 3 ? 1.001F : 1);
}})",
                     modes, more);
}

TEST_F(TemplateDeployment, TheExampleRuns) {
  EXPECT_EQ(run("own_template"), 0) << err;
  EXPECT_THAT(out, HasSubstr("gemm: all 9472 values agree"));
}

TEST_F(TemplateDeployment, AFolderIsRebuiltAfterItsTemplatesHaveGone) {
  write("src/lib/value.hpp", "constexpr int kValue = 5;");
  write("src/k.cpp", "#include <value.hpp>\n" + source_giving("kValue + MORE"));
  const Template source(folder.path() / "src/k.cpp", {.include_dirs = {folder.path() / "src/lib"},
                                                      .compiler_options = {"-DMORE=1"}});
  write("src/list.txt",
        "template file=k.cpp include=lib options=-DMORE=1\nrelayout k=64 in=nvfp4 "
        "out=nvfp4:swizzled");
  const std::string here(Runtime(options()).target().name());
  const std::string absent = here == "amx" ? "avx2" : "amx";
  EXPECT_EQ(run_json(fmt::format(
                "blockjit prewarm --manifest src/list.txt --target {},{} --cache-dir first", here,
                absent))["compiled"],
            4);

  ASSERT_EQ(run("rm -r src && mv first cache && blockjit cache clear"), 0) << err;
  const std::string manifest = read_file(folder.path() / "cache/manifest.txt");
  EXPECT_THAT(manifest,
              HasSubstr(fmt::format("template m=1 file=templates/f-{}.bjt  # prewarmed for {}\n",
                                    source.hash(), absent)));
  EXPECT_EQ(run_json("blockjit prewarm")["compiled"], 4);
  EXPECT_EQ(read_file(folder.path() / "cache/manifest.txt"), manifest);

  RuntimeOptions deployed = options();
  deployed.jit = false;
  deployed.clang = "/absent/clang";
  Runtime runtime(deployed);
  const fs::path saved = folder.path() / "cache/templates" / ("f-" + source.hash() + ".bjt");
  EXPECT_EQ(result_of(runtime, {.source = source}), 6);
  EXPECT_EQ(Template(saved), source);
}

TEST_F(TemplateDeployment, ADamagedCopyIsNamedAndPrewarmingMendsIt) {
  const TemplateSpec spec{.source = open(source_giving("5"))};
  Runtime runtime(options());
  runtime.prewarm({spec});
  const fs::path saved = fs::directory_iterator(folder.path() / "cache/templates")->path();
  const std::string whole = read_file(saved);
  std::string edited = whole;
  edited[edited.find("= 5") + 2] = '6';
  for (const std::string& text : {edited, whole.substr(0, whole.size() / 2)}) {
    write_file(saved, text);
    EXPECT_TRUE(fails_with(ErrorCode::invalid_spec, "Prewarm the original template again",
                           [&] { return runtime.rebuild(); }));
  }
  runtime.prewarm({spec});
  EXPECT_EQ(runtime.rebuild().cached, 1);
}

TEST_F(TemplateDeployment, TwoOpeningsOfOnePathArePrewarmedApart) {
  const TemplateSpec before{.source = open(source_giving("5"))};
  const TemplateSpec after{.source = open(source_giving("6"))};
  EXPECT_EQ(Runtime(options()).prewarm({before, after}).compiled, 2);
  EXPECT_EQ(read_manifest(folder.path() / "cache/manifest.txt").size(), 2U);
}

TEST_F(TemplateDeployment, ARecordedRunCanBePrewarmed) {
  const TemplateSpec spec{.source = open(kScaleSource), .constants = {{"k", 4}}};
  RuntimeOptions recording = isolated_options();
  recording.record = folder.path() / "used.txt";
  static_cast<void>(Runtime(recording).compile(spec));
  EXPECT_EQ(read_file(*recording.record), "template file=k.cpp K=4 Gain=2\n");

  RuntimeOptions deployed = options();
  deployed.jit = false;
  EXPECT_TRUE(fails_with(ErrorCode::not_cached,
                         "blockjit prewarm 'template file=" + spec.source.path().string(),
                         [&] { return Runtime(deployed).compile(spec); }));
  ASSERT_EQ(run("blockjit prewarm --manifest used.txt"), 0) << err;
  EXPECT_EQ(Runtime(deployed).compile(spec).variant(1), "default");
}

TEST_F(TemplateDeployment, ATemplateThatNoTargetCanRunIsNotSkippedInSilence) {
  write("k.cu", "#pragma blockjit entry f");
  write("list.txt", "template file=k.cu\nrelayout k=64 in=nvfp4 out=nvfp4:swizzled");
  EXPECT_EQ(run_json("blockjit prewarm --manifest list.txt")["compiled"], 1);
  EXPECT_THAT(err, HasSubstr("k.cu' is skipped, since no target is a GPU"));
}

TEST_F(TemplateDeployment, InspectShowsTheSourceWithNoCompiler) {
  write("k.cpp", kScaleSource);
  ASSERT_EQ(run("BLOCKJIT_CLANG=/absent blockjit inspect --source 'template file=k.cpp K=12'"), 0)
      << err;
  EXPECT_THAT(out, HasSubstr("constexpr long K = 12;"));
  EXPECT_THAT(out, HasSubstr(std::string(kScaleSource)));
  ASSERT_EQ(run("blockjit inspect --asm 'template file=k.cpp K=12'"), 0) << err;
  EXPECT_THAT(out, HasSubstr("blockjit_task:"));
}

TEST_F(TemplateDeployment, BenchTimesEachVariantThatCompiles) {
  write("k.cpp", swept_source("2, 5, 3", "#pragma blockjit tolerance 0.01"));
  const json rows = run_json("blockjit bench --variants 'template file=k.cpp m=3'");
  ASSERT_EQ(rows.size(), 2U);
  EXPECT_EQ(rows[0]["variant"], "mode_2");
  EXPECT_EQ(rows[1]["variant"], "mode_3");
  EXPECT_THAT(err, HasSubstr("five is ruled out"));
}

TEST_F(TemplateDeployment, CheckFailsAVariantThatDisagreesWithTheReference) {
  write("k.cpp", swept_source("2, 3"));
  EXPECT_EQ(run("blockjit check 'template file=k.cpp variant=mode_2'"), 0) << err;
  EXPECT_EQ(run("blockjit check 'template file=k.cpp'"), 1);
  EXPECT_THAT(err, HasSubstr("disagrees with the reference variant at M=1: row 0 of y differs"));
}

TEST_F(TemplateDeployment, APrewarmedFolderIsCheckedWithNoCompiler) {
  write("k.cpp", swept_source("1, 2"));
  ASSERT_EQ(run("blockjit prewarm 'template file=k.cpp'"), 0) << err;
  EXPECT_EQ(run("BLOCKJIT_CLANG=/absent blockjit check 'template file=k.cpp'"), 0) << err;
  EXPECT_THAT(err, HasSubstr("variant mode_2 is left out"));
}

TEST_F(TemplateDeployment, AnIndexThatAKernelAdvancesStaysInRangeWhileItIsTimed) {
  write("k.cpp", R"(
      #pragma blockjit entry append
      #pragma blockjit inout int32 position[] below 4
      #pragma blockjit tasks 1
      void append(const Args& args, long) { if ((*args.position.data)++ >= 4) __builtin_trap(); })");
  EXPECT_EQ(run_json("blockjit bench 'template file=k.cpp'").size(), 1U);
}

TEST_F(TemplateDeployment, AnOutputThatIsNeverWrittenFailsUnlessItIsOptional) {
  const std::string source = R"(
      #pragma blockjit entry idle
      #pragma blockjit tasks 1
      void idle(const Args&, long) {}
      #pragma blockjit output f32 never[4])";
  write("k.cpp", source);
  EXPECT_EQ(run("blockjit check 'template file=k.cpp'"), 1);
  EXPECT_THAT(err, HasSubstr("idle writes nothing to its output never"));
  write("k.cpp", source + " optional");
  EXPECT_EQ(run("blockjit check 'template file=k.cpp'"), 0) << err;
  EXPECT_THAT(out, HasSubstr("cannot tell whether they are right"));
}

TEST_F(TemplateDeployment, CheckWarnsOfScalesThatAreNotWritten) {
  write("k.cpp", R"(
      #include <blockjit/templates/scales.hpp>
      #pragma blockjit entry ones
      #pragma blockjit constant int Apart
      #pragma blockjit constant format F = mxfp4
      #pragma blockjit output F y[M, 64]
      #pragma blockjit tasks M
      void ones(const Args& args, long row) {
        const blockjit::BlockScale<F> scale(1);
        for (long k = 0; k < 64; ++k) blockjit::store<F::kElement>(args.y.row(row), k, scale.code(1));
        for (long block = 0; block < 2; ++block) store_scale(args.y, row, block * Apart, scale);
      })");
  EXPECT_EQ(run("blockjit check 'template file=k.cpp Apart=32'"), 0);
  EXPECT_EQ(err, "");
  EXPECT_EQ(run("blockjit check 'template file=k.cpp Apart=1'"), 0);
  EXPECT_THAT(err, HasSubstr("ones leaves elements or scales of the first row of y unwritten"));
}

TEST_F(TemplateDeployment, ACallThatCannotBeMadeUpIsExplained) {
  const std::string start(kScaleSource);
  write("k.cpp", start + "#pragma blockjit input int32 ids[M]");
  EXPECT_EQ(run("blockjit check 'template file=k.cpp k=4'"), 1);
  EXPECT_THAT(err, HasSubstr("k.cpp:11: ids needs 'below N'"));
  write("k.cpp", start + "#pragma blockjit scalar int count");
  EXPECT_EQ(run("blockjit check 'template file=k.cpp k=4'"), 1);
  EXPECT_THAT(err, HasSubstr("k.cpp:11: count needs a default"));
}

TEST_F(TemplateDeployment, TuneKeepsOnlyAVariantThatAgreesWithTheReference) {
  const TemplateSpec spec{.m = {9, 16}, .source = open(swept_source("1, 2, 3, 4, 5, 6"))};
  // By this clock, a higher mode is faster.
  const auto by_mode = [](measure::Trial&, const std::vector<measure::Entrant>& entrants,
                          const measure::Rounds&) {
    measure::Race race;
    for (const measure::Entrant& entrant : entrants)
      race.seconds.emplace_back(11, 1.0 / (entrant.variant.back() - '0'));
    return race;
  };
  Runtime runtime(options());
  const TuneResult result = measure::tune(runtime, spec, {}, by_mode).at(0);
  EXPECT_TRUE(result.stored);
  EXPECT_EQ(result.challenger, "mode_2");
  EXPECT_THAT(
      result.dropped,
      testing::ElementsAre(HasSubstr("mode_3"), HasSubstr("five is ruled out"),
                           HasSubstr("wrote past the end of y"), HasSubstr("M=11: row 10 of y")));

  // The winner follows the template's text, and not its path.
  const Template moved(write("moved/k.cpp", swept_source("1, 2, 3, 4, 5, 6")));
  const TemplateKernel tuned = Runtime(options()).compile(TemplateSpec{.source = moved});
  EXPECT_EQ(tuned.variant(8), "mode_1");
  EXPECT_EQ(tuned.variant(9), "mode_2");
  const TemplateSpec edited{.source = open(swept_source("1, 2, 3, 4, 5, 6", "// An edit."))};
  EXPECT_EQ(Runtime(options()).compile(edited).variant(9), "mode_1");
}

}  // namespace
}  // namespace blockjit::test
