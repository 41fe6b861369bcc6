// The cache, with real processes that race, die and meet broken folders. `blockjit check` fails
// unless every result is right.

#include <unistd.h>

#include "tests/deployment/fixture.hpp"

namespace blockjit::test {
namespace {

using testing::HasSubstr;
using testing::IsEmpty;

const std::string kOne = "'gemm m=4 n=40 k=256 a=bf16 b=e4m3:128x128 out=f32'";
const std::string kMany =
    "'gemm n=40 k=256 a=bf16 b=e4m3:128x128 out=f32' 'quantize k=64 in=f32 out=mxfp4'";
const std::string kCheck = "BLOCKJIT_LOG=info blockjit check ";
constexpr const char* kCompiled = "info: compiled";

class Faults : public Deployment {
 protected:
  [[nodiscard]] std::size_t files_in_cache() const { return contents_of(cache).size(); }
};

class ShimmedFaults : public Faults {
 protected:
  void SetUp() override {
    if (kSanitized) GTEST_SKIP() << "a sanitizer must be the first library that is preloaded";
  }

  static std::string fault(const std::string& what, const std::string& call, int count = 1) {
    return R"(LD_PRELOAD="$TEST_PROGRAMS/../lib/libfault-shim.so" FAULT=)" + what +
           " FAULT_CALL=" + call + " FAULT_COUNT=" + std::to_string(count) + " ";
  }

  /// Starts a process that stops at its first such call, waits for that, and names it $held.
  static std::string stopped_at(const std::string& call, const std::string& command) {
    return fault("stop", call) + command + " >held.log 2>&1 & held=$!\n" +
           "trap 'kill -KILL $held 2>/dev/null || true' EXIT\n"
           "until grep -q 'State:.T' /proc/$held/status; do sleep 0.01; done\n";
  }
};

TEST_F(Faults, ThirtyTwoColdProcessesCompileEachKeyOnce) {
  ASSERT_EQ(run_script("for i in {1..32}; do " + kCheck + kMany + " & all+=($!); done\n" +
                       "for one in ${all[@]}; do wait $one; done"),
            0)
      << err;
  EXPECT_GT(entries_in(cache).size(), 2);
  EXPECT_EQ(occurrences(err, kCompiled), entries_in(cache).size());
  EXPECT_EQ(files_in_cache(), entries_in(cache).size());
}

TEST_F(ShimmedFaults, AWriterKilledAtAnyStepLeavesNoDamage) {
  const std::string check = "BLOCKJIT_CACHE_MAX_SIZE=1M " + kCheck + kOne;
  int step = 1;
  for (; run("rm -rf cache; " + fault("kill", "any", step) + check) != 0; ++step) {
    ASSERT_LT(step, 30) << err;
    EXPECT_EQ(run("blockjit cache verify"), 0) << out;
    EXPECT_EQ(run("timeout 5 env " + check), 0) << err;
    EXPECT_EQ(run("blockjit cache prune && BLOCKJIT_JIT=off " + check), 0) << err;
    EXPECT_EQ(files_in_cache(), 1) << "after step " << step;
  }
  EXPECT_GT(step, 7) << "lock, write, sync, rename, lock and write the tally, and unlock";
}

TEST_F(ShimmedFaults, AWaiterTakesOverFromAHolderThatIsKilled) {
  ASSERT_EQ(run_script(stopped_at("fsync", kCheck + kOne) + "timeout 5 env " + kCheck + kOne +
                       " & waiter=$!\n sleep 0.5; ! ls cache/*.bjk || exit 9\n"
                       "kill -KILL $held; wait $waiter"),
            0)
      << err;
  EXPECT_EQ(occurrences(err, kCompiled), 1);
}

TEST_F(ShimmedFaults, AHolderThatIsStoppedDelaysOthersOnlyForAWhile) {
  // Upkeep must also leave the holder its temporary file.
  ASSERT_EQ(run_script(stopped_at("fsync", kCheck + kOne) + kCheck + kOne +
                       "\n blockjit cache clear; kill -CONT $held; wait $held"),
            0)
      << err;
  EXPECT_EQ(occurrences(err, kCompiled), 1);
  EXPECT_THAT(text_of("held.log"), testing::Not(HasSubstr("warn")));
  EXPECT_EQ(run("BLOCKJIT_JIT=off " + kCheck + kOne), 0) << err;
}

TEST_F(ShimmedFaults, AHitWaitsForNoLock) {
  EXPECT_EQ(run_script(stopped_at("unlink", kCheck + kOne) + "ls cache/*.bjk cache/*.lock\n" +
                       "timeout 5 env " + kCheck + kOne),
            0)
      << err;
  EXPECT_EQ(occurrences(err, kCompiled), 0);
}

TEST_F(Faults, ReadersAreRightWhileOthersPruneClearAndDelete) {
  ASSERT_EQ(run_script("(while [[ ! -e done ]]; do blockjit cache prune --max-size 20K\n"
                       "blockjit cache clear; rm -rf cache || true; done) & upkeep=$!\n"
                       "trap 'touch done' EXIT\n"
                       "for i in {1..3}; do (for j in {1..12}; do " +
                       kCheck + kMany +
                       "; done) & all+=($!); done\n"
                       "for one in ${all[@]}; do wait $one; done; touch done; wait $upkeep"),
            0)
      << err;
  EXPECT_GT(occurrences(err, kCompiled), 16) << "so entries did go, and were rebuilt";
}

TEST_F(Faults, DamagedEntriesAreFoundAndRebuilt) {
  ASSERT_EQ(run(kCheck + kMany), 0) << err;
  const auto whole = contents_of(cache);
  const std::vector<fs::path> entries = entries_in(cache);
  std::string flipped = read_file(entries.at(2));
  flipped[flipped.size() / 2] ^= 4;
  fs::resize_file(entries.at(0), fs::file_size(entries.at(0)) / 2);
  fs::resize_file(entries.at(1), 0);
  write_file(entries.at(2), flipped);
  write_file(entries.at(3), whole.at(entries.at(4).filename()));
  write_file(entries.at(4), whole.at(entries.at(3).filename()));
  write_file(entries.at(5), from_a_later_format(read_file(entries.at(5))));

  EXPECT_EQ(run("blockjit cache verify --json"), 1);
  EXPECT_EQ(json::parse(out).at("damaged"), 5);
  EXPECT_EQ(json::parse(out).at("stale"), 1);
  EXPECT_EQ(run("BLOCKJIT_JIT=off " + kCheck + kMany), 1);
  EXPECT_THAT(err, HasSubstr("Run: blockjit prewarm"));
  ASSERT_EQ(run(kCheck + kMany), 0) << err;
  EXPECT_EQ(occurrences(err, kCompiled), 6);
  EXPECT_EQ(contents_of(cache), whole);
}

TEST_F(ShimmedFaults, AFullDiskCostsOneWarningAndLeavesNoScraps) {
  for (const char* call : {"write", "fsync", "rename"}) {
    ASSERT_EQ(run(fault("full", call).append(kCheck).append(kMany)), 0) << err;
    EXPECT_EQ(occurrences(err, "No space left"), 1) << err;
    EXPECT_THAT(contents_of(cache), IsEmpty()) << call;
    EXPECT_EQ(run(fault("full", call) + "blockjit prewarm " + kOne), 1);
    EXPECT_THAT(err, HasSubstr("No space left"));
  }
}

TEST_F(ShimmedFaults, AFullDiskLeavesARecordAsItWas) {
  write_file(folder.path() / "record", "# mine\n");
  ASSERT_EQ(run(fault("full", "write") + "BLOCKJIT_RECORD=record " + kCheck + kMany), 0) << err;
  EXPECT_EQ(occurrences(err, "BLOCKJIT_RECORD"), 1) << err;
  EXPECT_EQ(text_of("record"), "# mine\n");
}

TEST_F(ShimmedFaults, AFileSystemWithoutLocksStillCaches) {
  ASSERT_EQ(run(fault("full", "flock") + "BLOCKJIT_CACHE_MAX_SIZE=1M " + kCheck + kOne), 0) << err;
  EXPECT_THAT(err, testing::Not(HasSubstr("warn")));
  EXPECT_EQ(files_in_cache(), 1);
}

TEST_F(Faults, ALimitOnFileSizeRaisesNoSignal) {
  ASSERT_EQ(run_script("ulimit -f 1; blockjit check " + kOne), 0) << err;
  EXPECT_THAT(err, HasSubstr("File too large"));
}

TEST_F(ShimmedFaults, AFolderDeletedInMidWriteComesBack) {
  ASSERT_EQ(run_script(stopped_at("rename", kCheck + kMany) +
                       "rm -r cache; kill -CONT $held; wait $held"),
            0)
      << err;
  EXPECT_EQ(entries_in(cache).size(), occurrences(text_of("held.log"), kCompiled));
}

TEST_F(Faults, AReadOnlyFolderCostsOneWarning) {
  write_llama(fp8_block(32, 32), 64, 64);
  ASSERT_EQ(run("mkdir -m 555 cache && chmod -R a+rX . && test-engine src 1 cpu"), 0) << err;
  EXPECT_EQ(occurrences(err, "Permission denied"), 3) << "one for each of its runtimes";
  EXPECT_THAT(contents_of(cache), IsEmpty());
}

TEST_F(Faults, AWorldWritableFolderIsNeitherReadNorWritten) {
  ASSERT_EQ(run(kCheck + kOne + " && chmod 777 cache"), 0);
  ASSERT_EQ(run(kCheck + kOne + " " + kMany), 0) << err;
  EXPECT_THAT(err, HasSubstr("was passed over, as its folder is world-writable"));
  EXPECT_EQ(occurrences(err, "warning:"), 1) << err;
  EXPECT_EQ(files_in_cache(), 1);
}

TEST_F(Faults, AChildForkedWhileOthersCompileCanCompileTheSameSpecs) {
  if (kSanitized) GTEST_SKIP() << "the sanitizers' allocators are not safe across this fork";
  Runtime runtime(options());
  std::atomic<int> next = 0;
  const auto compile_and_run = [&](int index) {
    const GemmSpec spec{.m = 3,
                        .n = 8 + index,
                        .k = 64,
                        .a = bf16,
                        .b = fp8_block(index % 2 == 0 ? 32 : 5, 32 - index % 2)};
    GemmCase call(spec, 3);
    // To pack, the test's own helpers would take a mutex, which a child could inherit locked.
    call.run(runtime.compile(spec), Weights::in_place, nullptr);
    return static_cast<bool>(call.is_right());
  };
  ASSERT_TRUE(compile_and_run(0));
  const std::jthread busy([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) EXPECT_TRUE(compile_and_run(++next));
  });
  for (int i = 0; i < 12; ++i) {
    std::this_thread::sleep_for(std::chrono::milliseconds(7));
    const pid_t child = ::fork();
    if (child == 0) {
      ::alarm(8);
      ::_exit(compile_and_run(next) && compile_and_run(next + 1) ? 0 : 1);
    }
    int status = -1;
    ::waitpid(child, &status, 0);
    ASSERT_EQ(status, 0);
  }
}

}  // namespace
}  // namespace blockjit::test
