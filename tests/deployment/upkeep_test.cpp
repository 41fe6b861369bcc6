#include <malloc.h>
#include <sys/inotify.h>
#include <unistd.h>

#include "runtime/base/settings.hpp"
#include "tests/deployment/fixture.hpp"

namespace blockjit::test {
namespace {

using testing::HasSubstr;

GemmSpec numbered(int index) {
  return {.m = 1, .n = 32 * (index / 100 + 1), .k = 128 * (index % 100 + 1), .a = f32, .b = mxfp4};
}

/// Counts the times that a folder is opened, which is what listing it starts with.
class ScanCounter {
 public:
  explicit ScanCounter(const fs::path& folder) {
    // Closing is watched too, since equal events in a row are merged.
    EXPECT_GE(::inotify_add_watch(events_, folder.c_str(), IN_OPEN | IN_CLOSE), 0);
  }
  ScanCounter(const ScanCounter&) = delete;
  ScanCounter& operator=(const ScanCounter&) = delete;
  ~ScanCounter() { ::close(events_); }

  [[nodiscard]] int take() const {
    std::vector<char> bytes(1 << 20);
    const ssize_t size = ::read(events_, bytes.data(), bytes.size());
    int scans = 0;
    inotify_event event{};
    for (ssize_t at = 0; at < size; at += sizeof event + event.len) {
      std::memcpy(&event, &bytes[at], sizeof event);
      if (event.mask == (IN_OPEN | IN_ISDIR)) ++scans;
    }
    return scans;
  }

 private:
  int events_ = ::inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
};

class Upkeep : public Deployment {
 protected:
  /// As a new process would.
  CacheCounts request(int index, std::int64_t cap = 0) const {
    RuntimeOptions capped = options();
    capped.cache_max_size = cap;
    Runtime runtime(capped);
    std::ignore = runtime.compile(numbered(index));
    return runtime.counts();
  }

  [[nodiscard]] std::int64_t bytes() const {
    std::int64_t total = 0;
    for (const fs::path& entry : entries_in(cache)) total += fs::file_size(entry);
    return total;
  }
};

TEST(Size, IsReadInUnitsOf1024) {
  for (const auto& [text, size] : std::map<std::string, std::int64_t>{{"0", 0},
                                                                      {"77", 77},
                                                                      {"77B", 77},
                                                                      {"3k", 3 << 10},
                                                                      {" 500 MB", 500 << 20},
                                                                      {"1.5GiB", 3 << 29},
                                                                      {"2Gi", 1LL << 31}}) {
    EXPECT_EQ(parse_size(text), size) << text;
  }
  for (const char* text : {"", "G", "-1", "2X", "2GG", "1,5G", "nan", "inf", "1e3", "99999999T"}) {
    EXPECT_TRUE(fails_with(ErrorCode::invalid_argument, "not a size", [&] {
      return parse_size(text);
    })) << text;
  }
}

TEST_F(Upkeep, TheCapHoldsWithFewScansAndKeepsWhatIsUsed) {
  for (int i = 0; i < 60; ++i) request(i);
  const std::int64_t cap = bytes();
  const ScanCounter scans(cache);
  int scanned = 0;
  for (int i = 60; i < 180; ++i) {
    EXPECT_EQ(request(0, cap).cached, 1);
    if (i % 2 == 1) request(i + 1000);  // A writer with no cap still counts its entries.
    request(i, cap);
    scanned += scans.take();
    EXPECT_LE(bytes(), cap);
    EXPECT_EQ(scans.take(), 1) << "that was this test's own";
  }
  EXPECT_LT(scanned, 30);
  EXPECT_GT(bytes(), cap / 2);
  EXPECT_EQ(request(179).cached, 1);
  EXPECT_EQ(request(1).compiled, 1);
}

TEST_F(Upkeep, TheCapHoldsBetweenProcessesAndAfterDamageToTheTally) {
  const std::string writers =
      "for n in {1..8}; do blockjit check \"gemm n=$((n + $1)) k=64 a=f32 b=mxfp8 out=f32\" & "
      "done; wait";
  ASSERT_EQ(run_script("export BLOCKJIT_CACHE_MAX_SIZE=100K; write() { " + writers +
                       "; }\n write 0; echo junk >cache/.blockjit-size; write 8"),
            0);
  EXPECT_EQ(err, "");
  EXPECT_LE(bytes(), 100 << 10);
  EXPECT_GT(bytes(), 0);
}

TEST_F(Upkeep, ANewEntryThatFillsTheCapIsKept) {
  request(1);
  const std::int64_t cap = bytes();
  fs::remove_all(cache);
  request(0);
  request(1, cap);
  EXPECT_EQ(bytes(), cap);
  EXPECT_EQ(request(1, cap).cached, 1);
}

TEST_F(Upkeep, AHitNeverListsTheFolder) {
  request(0, 1 << 20);
  const ScanCounter scans(cache);
  EXPECT_EQ(request(0, 1 << 20).cached, 1);
  EXPECT_EQ(scans.take(), 0);
}

TEST_F(Upkeep, ListingIsNoUseAndPruningTakesTheLeastRecentlyUsed) {
  for (const int index : {0, 1, 2, 0}) request(index);
  std::ignore = list_cache(cache);
  const json rows = run_json("blockjit cache list");
  ASSERT_EQ(rows.size(), 3);
  EXPECT_THAT(rows[0].at("config").get<std::string>(), HasSubstr("k=256"));
  EXPECT_THAT(rows[2].at("config").get<std::string>(), HasSubstr("k=128"));
  const json pruned = run_json("blockjit cache prune --max-size " + std::to_string(bytes() - 1));
  EXPECT_EQ(pruned,
            (json{{"removed", 1}, {"bytes", rows[0].at("bytes")}, {"bytes_left", bytes()}}));
  EXPECT_EQ(request(1).compiled, 1);
}

TEST_F(Upkeep, OnlyOurEntriesAreRemoved) {
  const std::string key(32, 'a');
  fs::create_directories(cache / "tuning" / "x");
  fs::create_directories(cache / (std::string(32, 'b') + ".bjk"));
  for (const std::string& name : std::vector<std::string>{
           "notes.bjk", "a.tmp", "a.lock", key, key + ".bjk.bak", key + "0.bjk", "tuning/x/y.json",
           "tuning/" + key + ".bjk", std::string(32, 'b') + ".bjk/inside"}) {
    write_file(cache / name, "mine");
  }
  GemmSpec one_entry = numbered(0);
  one_entry.variant = Runtime(options()).compile(one_entry).variant(1);
  Runtime(options()).prewarm({one_entry});
  auto others = contents_of(cache);
  std::erase_if(others, [](const auto& file) { return file.second.starts_with("BLOCKJIT"); });
  EXPECT_TRUE(others.contains("manifest.txt"));
  for (const char* command : {"blockjit cache clear", "blockjit cache prune --max-size 0"}) {
    request(0);
    for (const char* ending : {".bjk", ".lock", ".bjk.0123456789abcdef.tmp"})
      write_file(cache / (key + ending), "x");
    EXPECT_EQ(run_json(command).at("removed"), 2);
    EXPECT_EQ(contents_of(cache), others);
  }
}

TEST_F(Upkeep, VerifyingReadsTheReadOnlyFoldersUnlessOneIsNamed) {
  request(0);
  fs::resize_file(entries_in(cache).at(0), 100);
  fs::rename(cache, folder.path() / "kernels");
  const std::string verify = "BLOCKJIT_CACHE_PATH=kernels blockjit cache verify";
  EXPECT_EQ(run(verify), 1);
  EXPECT_THAT(out, testing::ContainsRegex("kernels/[0-9a-f]+.bjk is damaged"));
  EXPECT_EQ(run(verify + " --cache-dir typo"), 0);
  EXPECT_THAT(err, HasSubstr("typo does not exist"));
}

TEST_F(Upkeep, AnAbsentFolderIsEmptyAndStaysAbsent) {
  for (const char* command : {"list", "verify", "prune", "clear"}) {
    EXPECT_EQ(run(std::string("blockjit cache ") + command), 0) << err;
  }
  EXPECT_FALSE(fs::exists(cache));
  EXPECT_EQ(run("touch cache; blockjit cache list"), 1);
  EXPECT_THAT(err, HasSubstr("Not a directory"));
}

// With no folder, so that each binary also goes to the cache in memory.
TEST(Memory, StaysFlatOverTenThousandHandles) {
  if (kSanitized) GTEST_SKIP() << "a sanitizer holds on to freed memory";
  Runtime runtime(isolated_options());
  const auto mappings = [] { return std::ranges::count(read_file("/proc/self/maps"), '\n'); };
  const auto churn = [&](int first, int last) {
    for (int i = first; i < last; ++i) std::ignore = runtime.compile(numbered(i));
    return ::mallinfo2().uordblks;
  };
  const std::size_t early = churn(0, 4000);
  const auto early_mappings = mappings();
  EXPECT_LT(churn(4000, 10000), early + (1 << 20));
  EXPECT_LE(mappings(), early_mappings + 2);
}

}  // namespace
}  // namespace blockjit::test
