// What the command tells a person: its help, its listings of source, and its plurals.

#include <set>

#include "codegen/text.hpp"
#include "tests/support/command.hpp"
#include "tests/support/own_templates.hpp"

namespace blockjit::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

std::vector<std::string> lines_starting(std::string_view text, std::string_view start) {
  std::vector<std::string> found;
  for (const std::string_view line : split(text, '\n')) {
    if (line.starts_with(start)) found.emplace_back(line);
  }
  return found;
}

class CommandHelp : public Command {
 protected:
  std::string help_of(const std::string& command) {
    EXPECT_EQ(run("blockjit " + command + " --help"), 0) << err;
    return out;
  }

  /// The program itself as "", and then every command that its help lists.
  std::vector<std::string> commands(const std::string& parent = "") {
    std::vector<std::string> all{parent};
    const std::string help = help_of(parent);
    const std::size_t start = help.find("Subcommands:");
    if (start == std::string::npos) return all;
    const std::string list = help.substr(start, help.find("\n\n", start) - start);
    for (const std::string& line : lines_starting(list, "  ")) {
      std::ranges::move(commands(fmt::format("{} {}", parent, words(line).front())),
                        std::back_inserter(all));
    }
    return all;
  }

  bool takes_specs(const std::string& command) {
    return help_of(command).find("--manifest") != std::string::npos;
  }
};

TEST_F(CommandHelp, EveryCommandHasExamplesThatParse) {
  const std::vector<std::string> all = commands();
  EXPECT_THAT(all, testing::IsSupersetOf({"", " bench", " cache prune", " convert"}));
  for (const std::string& command : all) {
    const auto examples = lines_starting(help_of(command), "  blockjit" + command);
    EXPECT_THAT(examples, Not(testing::IsEmpty())) << command;
    for (const std::string& example : examples) {
      SCOPED_TRACE(example);
      const std::string name(words(example).at(1));
      if (name == "convert") {
        EXPECT_NE(run(example), 0);
        EXPECT_THAT(err, AllOf(StartsWith("blockjit: "), HasSubstr("my-model")));
      } else if (takes_specs(name)) {
        // A manifest is read after the options and specs, so this stops just short of the work.
        EXPECT_EQ(run(example + " --manifest absent"), 1);
        EXPECT_THAT(err, HasSubstr("cannot read absent"));
      } else {
        EXPECT_EQ(run(example), 0) << err;
      }
    }
  }
}

TEST_F(CommandHelp, EverySpecThatItShowsHasAKernel) {
  write_file(folder.path() / "rmsnorm.cpp", std::string(kScaleSource));
  std::set<std::string> specs;
  for (const std::string& command : commands()) {
    const std::string help = help_of(command);
    for (const char* start : {"  blockjit ", "  '"}) {
      for (const std::string& line : lines_starting(help, start)) {
        if (const auto pieces = split(line, '\''); pieces.size() > 1) specs.emplace(pieces[1]);
      }
    }
  }
  std::set<Op> ops;
  for (std::string text : specs) {
    if (const std::size_t at = text.find("rmsnorm.cpp"); at != std::string::npos)
      text.insert(at, percent_encoded(folder.path().string()) + "/");
    const Spec spec = Spec::parse(text);
    EXPECT_NO_THROW(static_cast<void>(shared_runtime().variants(spec))) << text;
    ops.insert(spec.op());
  }
  EXPECT_EQ(ops.size(), 6);
}

TEST_F(CommandHelp, OnlyCommandsThatTakeSpecsExplainThem) {
  for (const std::string& command : commands()) {
    const bool explains = help_of(command).find("\nFormats:\n") != std::string::npos;
    EXPECT_EQ(explains, takes_specs(command)) << command;
  }
}

TEST_F(Command, InspectPrintsEachCudaSourceOnceAfterACommentAndNothingElse) {
  const std::string spec = "gemm m=1..600 n=512 k=512 a=bf16 b=e4m3:128x128 out=bf16";
  const std::string inspect = "blockjit inspect --source --target sm_90a '" + spec + "'";
  const json plan = run_json(inspect).at(0);
  json buckets = plan.at("buckets");
  buckets.push_back(plan.at("unaligned"));
  std::string expected;
  for (const json& bucket : buckets) {
    if (!bucket.contains("source")) continue;
    expected += fmt::format("// ==== variant {} of '{}' for sm_90a\n{}",
                            bucket.at("variant").get<std::string>(), spec,
                            bucket.at("source").get<std::string>());
  }
  ASSERT_EQ(run(inspect), 0) << err;
  EXPECT_TRUE(out == expected) << out.substr(0, 200);
  EXPECT_THAT(err,
              AllOf(StartsWith(spec), HasSubstr("cuda back end"), Not(HasSubstr("__global__"))));
}

TEST_F(Command, InspectPrintsALoneSourceAsTheCompilerSeesIt) {
  const std::string inspect =
      "blockjit inspect --source --target sm_90a 'gemm n=512 k=512 a=bf16 b=e4m3:128x128 out=bf16 "
      "variant=general-32x64'";
  const std::string source = run_json(inspect).at(0).at("buckets").at(0).at("source");
  ASSERT_EQ(run(inspect), 0) << err;
  EXPECT_TRUE(out == source) << out.substr(0, 200);
}

TEST_F(Command, InspectNamesIrAndAssemblyInTheirOwnComments) {
  const std::string spec = "relayout k=64 in=nvfp4 out=nvfp4";
  // The two specs differ only in their range of M, so they share their code.
  ASSERT_EQ(run("blockjit inspect --source --asm --target avx2 '" + spec + "' '" + spec + " m=1'"),
            0)
      << err;
  EXPECT_THAT(out, StartsWith("; ==== variant "));
  EXPECT_THAT(lines_starting(out, "; ==== variant "), testing::SizeIs(1));
  EXPECT_THAT(lines_starting(out, "# ==== variant "),
              testing::ElementsAre(testing::EndsWith(spec + "' for avx2")));
}

TEST_F(Command, OneOfAThingIsSingularAndOtherCountsArePlural) {
  const std::string spec = " 'dequantize m=1 k=4 in=e4m3:2x2 out=f32'";
  for (const auto& [command, text] : std::vector<std::pair<std::string, const char*>>{
           {"blockjit cache list", "0 entries,"},
           {"blockjit prewarm" + spec, "1 of 1 variant,"},
           {"blockjit cache list", "1 entry,"},
           {"blockjit info", "1 entry\n"},
           {"BLOCKJIT_NUM_THREADS=1 blockjit info", " 1 thread,"},
           {"BLOCKJIT_NUM_THREADS=2 blockjit info", " 2 threads,"},
           {"blockjit inspect" + spec, "a pass of 1 row takes 0 bytes"},
           {"blockjit bench --threads 1" + spec, " 1 thread,"},
           {"blockjit tune --threads 1" + spec, " 1 thread,"},
           {"blockjit cache clear", "1 entry removed"},
       }) {
    EXPECT_EQ(run(command), 0) << err;
    EXPECT_THAT(out + err, HasSubstr(text)) << command;
  }
}

}  // namespace
}  // namespace blockjit::test
