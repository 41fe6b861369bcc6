// Nothing is lost, and a conversion that was stopped resumes.

#include <csignal>

#include "tests/checkpoint/fixture.hpp"
#include "tests/support/cast_case.hpp"

namespace blockjit::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Key;

constexpr ErrorCode kInvalid = ErrorCode::invalid_argument;
constexpr const char* kJournal = "blockjit-convert.incomplete";

class Destinations : public Conversion {
 protected:
  Destinations() {
    write_shards({{{"a.weight", raw(bell_rows(bf16, 16, 64))}},
                  {{"b.weight", raw(bell_rows(f32, 1024, 1024))}}});
    write_file(src / "config.json", "{}");
  }

  /// Options that run `stop` while the second shard is being written.
  ConvertOptions stopping(const std::function<void()>& stop) const {
    return {
        .to = mxfp4, .threads = 1, .progress = [this, stop](const ConvertProgress& /*progress*/) {
          if (fs::exists(dst / "model-1.safetensors")) stop();
        }};
  }

  void stop_early() const {
    const auto cancel = [] { throw Error(ErrorCode::system, "cancelled"); };
    EXPECT_TRUE(
        fails_with(ErrorCode::system, "cancelled", [&] { return run_convert(stopping(cancel)); }));
  }

  void expect_resumes() const {
    const fs::path fresh = folder.path() / "fresh";
    const ConvertReport whole = convert(shared_runtime(), src, fresh, {.to = mxfp4});
    const auto written = fs::last_write_time(dst / "model-1.safetensors");
    ConvertProgress last;
    const ConvertReport resumed =
        run_convert({.to = mxfp4, .progress = [&](const ConvertProgress& now) { last = now; }});
    EXPECT_TRUE(contents_of(dst) == contents_of(fresh));
    EXPECT_EQ(fs::last_write_time(dst / "model-1.safetensors"), written);
    EXPECT_EQ(resumed.layers[0].error, whole.layers[0].error);
    EXPECT_EQ(last.resumed, whole.files[0].bytes);
    EXPECT_EQ(last.done, last.total);
  }
};

TEST_F(Destinations, AKillLeavesNoFileThatLooksCompleteAndIsNot) {
  const pid_t child = ::fork();
  if (child == 0) run_convert(stopping([] { std::raise(SIGKILL); }));
  int status = 0;
  ASSERT_EQ(::waitpid(child, &status, 0), child);
  ASSERT_TRUE(WIFSIGNALED(status));
  EXPECT_THAT(contents_of(dst), ElementsAre(Key(kJournal), Key("blockjit-convert.partial"),
                                            Key("model-1.safetensors")));
  EXPECT_TRUE(fails_with(ErrorCode::bad_file, "has not finished", [&] { return Checkpoint(dst); }));
  expect_resumes();
}

TEST_F(Destinations, SoDoesAWriteThatFindsNoRoom) {
  EXPECT_EQ(run("ulimit -f 400 && blockjit convert src dst --to mxfp4"), 1);
  EXPECT_THAT(err, HasSubstr("cannot write dst/blockjit-convert.partial: File too large"));
  EXPECT_THAT(contents_of(dst), ElementsAre(Key(kJournal), Key("model-1.safetensors")));
  expect_resumes();
}

TEST_F(Destinations, OnlyTheSameConversionOfTheSameSourceResumes) {
  stop_early();
  const auto before = contents_of(dst);
  const auto refused = [&](const char* text, const ConvertOptions& options) {
    return fails_with(kInvalid, text, [&] { return run_convert(options); });
  };
  EXPECT_TRUE(refused("other options", {.to = nvfp4}));
  EXPECT_TRUE(refused("other options", {.to = mxfp4, .skip = {"b"}}));
  write_file(dst / "config.json", "mine");
  EXPECT_TRUE(refused("config.json is not as this conversion wrote it", {.to = mxfp4}));
  fs::remove(dst / "config.json");
  fs::last_write_time(src / "model-1.safetensors", {});
  EXPECT_TRUE(refused("whose source has changed", {.to = mxfp4}));
  EXPECT_TRUE(contents_of(dst) == before);
}

TEST_F(Destinations, TwoConversionsDoNotShareAFolder) {
  int tries = 0;
  run_convert(stopping([&] {
    if (tries++ > 0) return;
    EXPECT_TRUE(fails_with(ErrorCode::system, "another conversion is writing",
                           [&] { return run_convert({.to = mxfp4}); }));
  }));
  EXPECT_GT(tries, 0);
  EXPECT_EQ(Checkpoint(dst).layers().size(), 2);
}

TEST_F(Destinations, OtherDataAndTheSourceAreNeverWritten) {
  fs::create_directory(dst);
  write_file(dst / "notes.txt", "mine");
  fs::create_directory_symlink("src", folder.path() / "link");
  const auto before = contents_of(folder.path());
  for (const auto& [path, text] : {std::pair{dst, "is not empty: it has 'notes.txt'"},
                                   {dst / "notes.txt", "is not a folder"},
                                   {src, "is in the source"},
                                   {src / "fp4/", "is in the source"},
                                   {folder.path() / "link/fp4", "is in the source"},
                                   {folder.path() / "out.safetensors", "must name a folder"},
                                   {"", "must name a folder"}}) {
    const fs::path& to = path;
    EXPECT_TRUE(fails_with(kInvalid, text,
                           [&] { return convert(shared_runtime(), src, to, {.to = mxfp4}); }));
  }
  EXPECT_TRUE(contents_of(folder.path()) == before);
}

TEST_F(Destinations, ADryRunListsThePlanAndItsExactSize) {
  ASSERT_EQ(run("blockjit convert src dst --to NVFP4 --skip 'b*' --dry-run"), 0) << err;
  EXPECT_THAT(out,
              HasSubstr("a [16, 64] bf16 -> nvfp4\nb [1024, 1024] f32 -> left alone: skipped\n"));
  const json plan = run_json("blockjit convert src dst --to fp8 --dry-run");
  EXPECT_FALSE(fs::exists(dst));

  ASSERT_EQ(run("blockjit convert src dst --to fp8"), 0) << err;
  EXPECT_THAT(err, testing::ContainsRegex("100% .* [kMG]?B/s  0:00 left"));
  EXPECT_THAT(out, testing::ContainsRegex("largest relative errors:\n  0.02.. +[ab]\n"));
  std::size_t bytes = 0;
  for (const auto& [name, text] : contents_of(dst)) bytes += text.size();
  EXPECT_EQ(plan["bytes"], bytes);

  EXPECT_EQ(run("blockjit convert src other --to int4"), 2);
  EXPECT_EQ(run("blockjit convert absent other --to bf16"), 1);
  EXPECT_THAT(err, HasSubstr("cannot read absent: No such file"));
}

}  // namespace
}  // namespace blockjit::test
