// The LLVM back end's objects: their life in the process, and what they assume of the CPU.

#include "codegen/any_spec.hpp"
#include "codegen/llvm/backend.hpp"
#include "runtime/cache/entry.hpp"
#include "tests/support/cast_case.hpp"
#include "tests/support/command.hpp"
#include "tests/support/entries.hpp"
#include "tests/support/host.hpp"

namespace blockjit::test {
namespace {

using testing::HasSubstr;

const QuantizeSpec kSpec{.k = 64, .in = f16, .out = nvfp4};

/// Executable memory that no file backs.
std::uint64_t generated_code_bytes() {
  std::istringstream maps(read_file("/proc/self/maps"));
  std::uint64_t bytes = 0;
  for (std::string line; std::getline(maps, line);) {
    EXPECT_THAT(line, testing::Not(HasSubstr("rwx")));
    if (line.find("r-xp 00000000 00:00 0") == std::string::npos) continue;
    bytes +=
        std::stoull(line.substr(line.find('-') + 1), nullptr, 16) - std::stoull(line, nullptr, 16);
  }
  return bytes;
}

/// The scale byte of a block of sixes, which is that of 1.
std::uint32_t run(const QuantizeKernel& kernel) {
  GuardedMatrix in(f16, 1, 64);
  in.fill([](std::int64_t /*row*/, std::int64_t /*col*/) { return 0x4600; });
  const TestOperand out(nvfp4, 1, 64, Spacing::dense, Flush::end);
  const float one = 1;
  kernel({.in = in.view(), .out = out.operand(), .encode_scale = {&one, f32, {}}});
  return out.scales.bits(0, 3);
}
constexpr std::uint32_t kOne = 0x38;

TEST(Handles, ReleasingTheLastOneFreesItsCode) {
  Runtime runtime(isolated_options());
  const std::uint64_t before = generated_code_bytes();
  QuantizeKernel kernel = runtime.compile(kSpec);
  GemmKernel gemm = runtime.compile(GemmSpec{.n = 8, .k = 64, .b = mxfp8});
  const std::uint64_t both = generated_code_bytes();
  gemm = {};
  EXPECT_LT(generated_code_bytes(), both);

  QuantizeKernel second = runtime.compile(kSpec);
  kernel = {};
  EXPECT_GT(generated_code_bytes(), before);
  EXPECT_EQ(run(second), kOne);
  second = {};
  EXPECT_EQ(generated_code_bytes(), before);
}

TEST(Handles, ASpecThatIsAskedForAgainIsKeptUntilTheRuntimeEnds) {
  const std::uint64_t before = generated_code_bytes();
  {
    Runtime runtime(isolated_options());
    for (int call = 0; call < 2; ++call) EXPECT_EQ(run(runtime.compile(kSpec)), kOne);
    EXPECT_GT(generated_code_bytes(), before);
    EXPECT_EQ(runtime.counts().compiled, 1);
  }
  EXPECT_EQ(generated_code_bytes(), before);
}

TEST(Handles, OneOutlivesItsRuntime) {
  const QuantizeKernel kernel = Runtime(isolated_options()).compile(kSpec);
  EXPECT_EQ(run(kernel), kOne);
}

class CachedObject : public testing::Test {
 protected:
  CachedObject() { options.cache_dir = folder.path(); }

  CacheCounts start() {
    Runtime runtime(options);
    EXPECT_EQ(run(runtime.compile(kSpec)), kOne);
    return runtime.counts();
  }

  TemporaryFolder folder;
  RuntimeOptions options = isolated_options();
};

TEST_F(CachedObject, AHitNeedsNoCompiling) {
  EXPECT_EQ(start().compiled, 1);
  options.jit = false;
  EXPECT_EQ(start().cached, 1);
}

TEST_F(CachedObject, OneThatDoesNotLinkIsRebuiltToTheSameBytes) {
  start();
  const std::filesystem::path path = entries_in(folder.path()).at(0);
  const std::string good = read_file(path);
  // The magic number, the machine, and the place of the section headers.
  for (const int offset : {1, 18, 45}) {
    Entry entry = Entry::parse(good);
    entry.binary.code[offset] ^= 0x55;
    write_file(path, entry.serialize());
    options.jit = false;
    EXPECT_TRUE(fails_with(ErrorCode::not_cached, "could not be loaded", [&] { return start(); }));
    options.jit = true;
    EXPECT_EQ(start().compiled, 1);
    EXPECT_EQ(read_file(path), good);
  }
}

TEST(Threading, ObjectsAreCompiledLinkedAndFreedOnManyThreadsAtOnce) {
  Runtime runtime(isolated_options());
  on_threads(4, [&](int thread) {
    QuantizeSpec spec = kSpec;
    if (thread % 2 == 1) spec.out = nvfp4.with_layout(ScaleLayout::colmajor);
    for (int m = 1; m < 20; ++m) {
      spec.m = {1, m};
      EXPECT_EQ(run(runtime.compile(spec)), kOne);
    }
  });
  EXPECT_EQ(runtime.counts().compiled, 2);
}

class Generic : public Command {
 protected:
  void SetUp() override {
    if (kOnArm)
      GTEST_SKIP() << "these programs are not for x86; './run aarch64' tries old Arm CPUs";
    if (kSanitized) GTEST_SKIP() << "a sanitizer's address space is too large for the emulator";
    if (run("command -v qemu-x86_64") != 0) GTEST_SKIP() << "qemu-user is not installed";
  }
};

TEST_F(Generic, EveryFamilyRunsOnACpuThatHasOnlySse2) {
  const std::string emulated = R"(qemu-x86_64 -cpu qemu64,-sse3 "$TEST_PROGRAMS/blockjit" )";
  // LLVM is slow under the emulator, so there it compiles only for `bench`.
  ASSERT_EQ(run("BLOCKJIT_CPU_TARGET=generic blockjit check --cache-dir checked"), 0) << err;
  ASSERT_EQ(run(emulated + "check --cache-dir checked"), 0) << err;
  EXPECT_THAT(out, HasSubstr(" passed, 0 failed, on generic"));
  EXPECT_EQ(run(emulated + "bench 'gemm m=1 n=512 k=4096 a=f32 b=mxfp4 out=f32'"), 0) << err;
  EXPECT_EQ(run("BLOCKJIT_CPU_TARGET=avx2 " + emulated + "check"), 1);
  EXPECT_THAT(err, HasSubstr("this CPU cannot run the target avx2"));
}

TEST_F(Generic, AFolderPrewarmedForNewerCpusIsNeverRunOnAnOldOne) {
  const std::string old = R"(qemu-x86_64 -cpu Haswell "$TEST_PROGRAMS/blockjit" )";
  const std::string spec = " 'gemm m=1 n=512 k=4096 a=bf16 b=mxfp4 out=f32'";
  ASSERT_EQ(run_json(old + "prewarm --target avx512,avx512_bf16,amx" + spec).at("compiled"), 3);
  EXPECT_EQ(run("BLOCKJIT_JIT=off " + old + "bench" + spec), 1);
  EXPECT_THAT(err, HasSubstr("--target avx2"));
  EXPECT_EQ(run("BLOCKJIT_CPU_TARGET=amx " + old + "bench" + spec), 1);
  EXPECT_THAT(err, HasSubstr("cannot run the target amx"));
}

}  // namespace
}  // namespace blockjit::test
