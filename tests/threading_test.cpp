// The `Threading` tests use std::thread alone, so that ThreadSanitizer can judge them.

#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include "runtime/cpu/openmp_executor.hpp"
#include "tests/support/gemm_case.hpp"
#include "tests/support/helpers.hpp"

namespace blockjit::test {
namespace {

const GemmSpec kSpec{.n = 500, .k = 1024, .a = bf16, .b = fp8_block(128, 128)};

TEST(Threading, AHostsExecutorGivesTheSameBitsAtEveryThreadCount) {
  const GemmKernel kernel = shared_runtime().compile(kSpec);
  for (const std::int64_t m : {1, 4, 70}) {
    GemmCase call(kSpec, m);
    for (const Weights weights : kBothWeights) {
      call.run(kernel, weights);
      const auto serial = call.output_bits();
      for (const int threads : {2, 3, 16}) {
        ThreadExecutor executor(threads);
        call.run(kernel, weights, &executor);
        EXPECT_GT(executor.calls(), weights == Weights::packed ? 1 : 0);
        EXPECT_EQ(call.output_bits(), serial);
      }
    }
  }
}

TEST(Threading, ManyThreadsCompileOnceAndShareTheHandle) {
  Runtime alone(isolated_options());
  static_cast<void>(alone.compile(kSpec));
  Runtime runtime(isolated_options());
  on_threads(16, [&](int thread) {
    const GemmKernel kernel = runtime.compile(kSpec);
    const GemmCase call(kSpec, 1 + thread, {.seed = static_cast<std::uint64_t>(thread)});
    GemmArgs args = call.args();
    args.executor = &Executor::this_thread();
    for (int repeat = 0; repeat < 20; ++repeat) kernel(args);
    EXPECT_TRUE(call.is_right(32));
  });
  EXPECT_EQ(runtime.counts().compiled, alone.counts().compiled);
}

TEST(Threading, AnExecutorMayRunAnotherCallWhileTheFirstWaits) {
  class Stealing final : public Executor {
   public:
    void parallel_for(std::int64_t count, Task task) override {
      stolen();
      this_thread().parallel_for(count, task);
    }
    std::function<void()> stolen;
  };
  const GemmKernel kernel = shared_runtime().compile(kSpec);
  const GemmCase outer(kSpec, 4);
  const GemmCase inner(kSpec, 4, {.seed = 2});
  GemmArgs inner_args = inner.args();
  inner_args.executor = &Executor::this_thread();
  Stealing executor;
  executor.stolen = [&] { kernel(inner_args); };
  GemmArgs args = outer.args();
  args.executor = &executor;
  kernel(args);
  EXPECT_TRUE(outer.is_right());
  EXPECT_TRUE(inner.is_right());
}

TEST(Threading, ACallWorksWhileItsThreadIsEnding) {
  struct AtThreadExit {
    std::function<void()> action;
    ~AtThreadExit() { action(); }
  };
  const GemmKernel kernel = shared_runtime().compile(kSpec);
  GemmCase call(kSpec, 2);
  GemmArgs args = call.args();
  args.executor = &Executor::this_thread();
  on_threads(1, [&](int /*thread*/) {
    // It is made before the thread's arena, so it is destroyed after it.
    thread_local const AtThreadExit last{[&] { kernel(args); }};
    kernel(args);
    call.out.erase();
  });
  EXPECT_TRUE(call.is_right());
}

TEST(Stack, ATaskTouchesLessThan64KiB) {
  static constexpr std::size_t kPainted = std::size_t{1} << 20;
  class OnPaintedStack final : public Executor {
   public:
    void parallel_for(std::int64_t count, Task task) override {
      this_thread().parallel_for(count, task);
      const GuardedBytes stack(kPainted, Flush::start);
      task_ = &task;
      pthread_attr_t attributes;
      pthread_attr_init(&attributes);
      pthread_attr_setstack(&attributes, stack.bytes().data(), kPainted);
      pthread_t thread{};
      ASSERT_EQ(pthread_create(&thread, &attributes, run, this), 0);
      pthread_join(thread, nullptr);
      pthread_attr_destroy(&attributes);
      const auto deepest =
          std::ranges::find_if(stack.bytes(), [](std::byte b) { return b != std::byte{0xFF}; });
      most = std::max(most, top_ - &*deepest);
    }
    std::ptrdiff_t most = 0;

   private:
    static void* run(void* context) {
      auto& self = *static_cast<OnPaintedStack*>(context);
      self.top_ = static_cast<std::byte*>(__builtin_frame_address(0));
      (*self.task_)(0);
      return nullptr;
    }
    const Task* task_ = nullptr;
    std::byte* top_ = nullptr;
  } executor;
  for (const char* formats : {"a=bf16 b=e4m3:1x128", "a=int8:1x32 b=nvfp4", "a=f32 b=f16"}) {
    GemmCase call(parse_gemm(std::string("gemm n=100 k=640 out=f32 ") + formats), 9);
    for (const GemmKernel& kernel : every_variant(call.spec)) {
      for (const Weights weights : kBothWeights) call.run(kernel, weights, &executor);
    }
  }
  EXPECT_GT(executor.most, 16 << 10);
  EXPECT_LT(executor.most, 64 << 10);
}

TEST(OpenMp, EveryTaskRunsOnceAtAnyThreadCount) {
  for (const int threads : {1, 2, 7, 300}) {
    for (const int count : {0, 1, 2, 5, 1000}) {
      std::vector<std::atomic<int>> runs(count);
      OpenMpExecutor executor(threads);
      for_each_index(executor, count, [&](std::int64_t index) { ++runs[index]; });
      EXPECT_EQ(std::count(runs.begin(), runs.end(), 1), count) << threads << " threads";
    }
  }
}

TEST(OpenMp, InsideATeamOfOneNoThreadIsStarted) {
  OpenMpExecutor executor(2);
  const pid_t caller = ::gettid();
  std::atomic<int> elsewhere = 0;
#pragma omp parallel num_threads(1)
  for_each_index(executor, 8, [&](std::int64_t /*index*/) {
    ::usleep(2000);  // Time for any other thread to take a task.
    elsewhere += ::gettid() == caller ? 0 : 1;
  });
  EXPECT_EQ(elsewhere, 0);
  EXPECT_EQ(executor.threads(), 2);
}

TEST(OpenMp, AForkedChildStillRuns) {
  if (kSanitized) GTEST_SKIP() << "a thread that is ending may hold ASan's lock across the fork";
  RuntimeOptions options = isolated_options();
  options.num_threads = 2;
  const GemmKernel kernel = Runtime(options).compile(kSpec);
  GemmCase call(kSpec, 8);
  call.run(kernel, Weights::in_place, nullptr);
  const pid_t child = ::fork();
  if (child == 0) {
    ::alarm(60);
    call.run(kernel, Weights::in_place, nullptr);
    ::_exit(call.is_right() ? 0 : 1);
  }
  int status = -1;
  ASSERT_EQ(::waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
}

}  // namespace
}  // namespace blockjit::test
