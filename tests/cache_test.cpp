#include <sys/stat.h>
#include <unistd.h>

#include <map>

#include "codegen/temporary_folder.hpp"
#include "runtime/cache/cache_folder.hpp"
#include "tests/support/entries.hpp"
#include "tests/support/gemm_case.hpp"
#include "tests/support/helpers.hpp"
#include "tests/support/host.hpp"

namespace blockjit::test {
namespace {

namespace fs = std::filesystem;
using testing::Contains;
using testing::HasSubstr;

const GemmSpec kOneVariant{.m = 4, .n = 40, .k = 256, .a = bf16, .b = fp8_block(128, 128)};
const GemmSpec kAnyM{.n = 40, .k = 256, .a = bf16, .b = fp8_block(128, 128)};

std::map<std::string, std::string> contents(const fs::path& folder) {
  std::map<std::string, std::string> files;
  for (const auto& file : fs::directory_iterator(folder))
    files[file.path().filename()] = read_file(file);
  return files;
}

class DiskCache : public testing::Test {
 protected:
  DiskCache() {
    options.cache_dir = folder;
    options.cpu_target = Target(kFastTarget);
    options.log_level = LogLevel::info;
    options.log_sink = [this](LogLevel level, std::string_view text) {
      (level == LogLevel::warn ? warnings : notes).emplace_back(text);
    };
  }

  /// Starts a runtime as a new process would, and checks that its kernel works.
  CacheCounts start(const GemmSpec& spec = kOneVariant) {
    Runtime runtime(options);
    GemmCase call(spec, 4);
    call.run(runtime.compile(spec), Weights::in_place);
    EXPECT_TRUE(call.is_right());
    return runtime.counts();
  }

  [[nodiscard]] fs::path entry() const { return fs::directory_iterator(folder)->path(); }

  /// Spoils the entry, which must then be explained, rebuilt and found again.
  void expect_rebuilt(const char* reason, const std::function<std::string(std::string)>& spoil) {
    start();
    const std::string good = read_file(entry());
    write_file(entry(), spoil(good));
    notes.clear();
    EXPECT_EQ(start().compiled, 1);
    EXPECT_THAT(notes, Contains(HasSubstr(reason)));
    EXPECT_EQ(read_file(entry()), good);
    EXPECT_EQ(start().cached, 1);
  }

  TemporaryFolder root;
  fs::path folder = root.path() / "new" / "cache";
  RuntimeOptions options = isolated_options();
  std::vector<std::string> notes;
  std::vector<std::string> warnings;
};

TEST_F(DiskCache, ASecondRuntimeCompilesNothing) {
  const CacheCounts cold = start(kAnyM);
  const CacheCounts warm = start(kAnyM);
  EXPECT_EQ(cold.cached, 0);
  EXPECT_EQ(warm.compiled, 0);
  EXPECT_EQ(warm.cached, cold.compiled);
  EXPECT_EQ(std::ssize(contents(folder)), cold.compiled);
  EXPECT_THAT(entry().filename().string(), testing::MatchesRegex("[0-9a-f]{32}\\.bjk"));
  EXPECT_THAT(warnings, testing::IsEmpty());
}

TEST_F(DiskCache, EntriesDependOnNeitherFolderNorThreadsNorRangeOfM) {
  start();
  options.cache_dir = root.path() / "other";
  options.num_threads = 7;
  GemmSpec range = kOneVariant;
  range.m = {3, 4};
  range.variant = runtime_for(Target(kFastTarget)).compile(kOneVariant).variant(4);
  start(range);
  EXPECT_EQ(contents(root.path() / "other"), contents(folder));
}

TEST_F(DiskCache, EveryCompiledFieldHasItsOwnKey) {
  for (const char* fields :
       {"n=8 k=64 a=f32 b=mxfp8 out=f32", "n=9 k=64 a=f32 b=mxfp8 out=f32",
        "n=8 k=96 a=f32 b=mxfp8 out=f32", "n=8 k=64 a=f16 b=mxfp8 out=f32",
        "n=8 k=64 a=f32 b=e4m3:1x32 out=f32", "n=8 k=64 a=f32 b=mxfp8:swizzled out=f32",
        "n=8 k=64 a=f32 b=mxfp8 out=f16", "n=8 k=64 a=f32 b=mxfp8 out=f32 bias=f32",
        kOnArm ? "n=8 k=64 a=f32 b=mxfp8 out=f32 variant=general-1x16"
               : "n=8 k=64 a=f32 b=mxfp8 out=f32 variant=half-1x32"}) {
    EXPECT_EQ(start(parse_gemm(std::string("gemm m=4 ") + fields)).compiled, 1) << fields;
  }
}

TEST_F(DiskCache, TruncatedEntryIsRebuilt) {
  expect_rebuilt("truncated", [](const std::string& /*bytes*/) { return ""; });
  expect_rebuilt("truncated", [](const std::string& bytes) { return bytes.substr(0, 12); });
  expect_rebuilt("checksum",
                 [](const std::string& bytes) { return bytes.substr(0, bytes.size() - 1); });
}

TEST_F(DiskCache, FlippedBitIsRebuilt) {
  expect_rebuilt("checksum", [](std::string bytes) {
    bytes[bytes.size() / 2] ^= 1;
    return bytes;
  });
}

TEST_F(DiskCache, ForeignEntryIsRebuilt) {
  const auto edited = [](const std::function<void(Entry&)>& edit) {
    return [edit](const std::string& bytes) {
      Entry parsed = Entry::parse(bytes);
      edit(parsed);
      return parsed.serialize();
    };
  };
  expect_rebuilt("not a blockjit entry", [](const std::string& bytes) { return "x" + bytes; });
  expect_rebuilt("format version 2", from_a_later_format);
  expect_rebuilt("another key", edited([](Entry& e) { e.key = cache_key("other"); }));
  expect_rebuilt("another config", edited([](Entry& e) { e.config += " "; }));
  expect_rebuilt("lacks a stage", edited([](Entry& e) { e.binary.symbols.pop_back(); }));
  expect_rebuilt("outside its code", edited([](Entry& e) { e.binary.code.resize(10); }));
}

TEST_F(DiskCache, APipeInPlaceOfAnEntryDoesNotHang) {
  start();
  const fs::path path = entry();
  fs::remove(path);
  ASSERT_EQ(::mkfifo(path.c_str(), 0600), 0);
  EXPECT_EQ(start().compiled, 1);
  EXPECT_TRUE(fs::is_regular_file(path));
}

TEST_F(DiskCache, AnUnwritableFolderWarnsOnceButFailsPrewarm) {
  write_file(root.path() / "new", "a file, where a folder is needed");
  EXPECT_GT(start(kAnyM).compiled, 1);
  EXPECT_THAT(warnings, testing::ElementsAre(HasSubstr(folder.string())));
  EXPECT_TRUE(fails_with(ErrorCode::system, folder.string(),
                         [&] { return Runtime(options).prewarm({kAnyM}); }));
}

TEST_F(DiskCache, WhatAnyoneCanWriteIsNotLoaded) {
  start();
  fs::permissions(entry(), fs::perms::others_write, fs::perm_options::add);
  EXPECT_EQ(start().compiled, 1);
  fs::permissions(folder, fs::perms::others_write, fs::perm_options::add);
  EXPECT_EQ(start().compiled, 1);
  EXPECT_THAT(warnings, testing::ElementsAre(HasSubstr("world-writable")));
}

TEST_F(DiskCache, APrivateFolderOfAnotherUserIsNotLoaded) {
  start();
  if (::chown(folder.c_str(), ::geteuid() + 1, -1) != 0)
    GTEST_SKIP() << "only root can give a folder away";
  const std::string key = entry().stem();
  EXPECT_TRUE(CacheFolder(folder, false).read(key));
  EXPECT_THROW(static_cast<void>(CacheFolder(folder, true).read(key)), BadEntry);
}

TEST_F(DiskCache, APrewarmedFolderMovesAndServesWithCompilingOff) {
  const PrewarmReport cold = Runtime(options).prewarm({kAnyM});
  const PrewarmReport again = Runtime(options).prewarm({kAnyM});
  EXPECT_EQ(again.compiled, 0);
  EXPECT_EQ(again.cached, cold.compiled);

  fs::rename(folder, root.path() / "moved");
  options.cache_path = {{root.path() / "absent", root.path() / "moved"}};
  options.jit = false;
  EXPECT_GT(start(kAnyM).cached, 0);
  EXPECT_FALSE(fs::exists(folder));
  if (kOnArm) return;  // Its vendors share their variants.
  for (const char* either_vendors : {"shift-4x24", "half-4x24"}) {
    GemmSpec pinned = kAnyM;
    pinned.variant = either_vendors;
    EXPECT_EQ(start(pinned).cached, 1);
  }
  EXPECT_FALSE(fs::exists(folder));
}

TEST_F(DiskCache, AMissWithCompilingOffGivesTheCommandThatFixesIt) {
  options.jit = false;
  options.cache_dir = "/it's $here";
  EXPECT_TRUE(fails_with(ErrorCode::not_cached,
                         "blockjit prewarm 'gemm m=4 n=40 k=256 a=bf16 b=e4m3:128x128 out=f32' "
                         "--target " +
                             kFastTarget + " --cache-dir '/it'\\''s $here'",
                         [&] { return start(); }));
}

TEST_F(DiskCache, SixtyFourColdThreadsCompileEachKeyOnce) {
  options.log_sink = {};
  options.log_level = LogLevel::warn;
  options.cache_max_size = 1 << 30;
  Runtime shared(options);
  std::atomic<std::int64_t> compiled = 0;
  on_threads(64, [&](int thread) {
    if (thread % 2 == 0) compiled += start(kAnyM).compiled;
    if (thread % 2 == 1) std::ignore = shared.compile(kAnyM);
  });
  EXPECT_EQ(compiled + shared.counts().compiled, std::ssize(entries_in(folder)));
  EXPECT_EQ(start(kAnyM).compiled, 0);
}

}  // namespace
}  // namespace blockjit::test
