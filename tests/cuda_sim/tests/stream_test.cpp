#include <set>
#include <thread>

#include "tests/cuda_sim/tests/simulator.hpp"

namespace cuda_sim::test {
namespace {

class SimStream : public Simulator {
 protected:
  void SetUp() override {
    Simulator::SetUp();
    kernel = load("KERNEL k(int* p, int digit) { *p = *p * 10 + digit; }");
    number = upload<int>({0});
    stream = make_stream();
  }

  CUresult append(int digit, CUstream on, unsigned times = 1) const {
    return launch(kernel, {.blocks = times, .threads = 1, .stream = on}, number, digit);
  }
  int read() const { return download<int>(number, 1)[0]; }

  void begin(CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL) const {
    check(cuStreamBeginCapture(stream, mode));
  }
  CUresult end() { return cuStreamEndCapture(stream, &graph); }

  CUgraphExec capture_digit(int digit) {
    begin();
    check(append(digit, stream));
    check(end());
    CUgraphExec executable = nullptr;
    check(cuGraphInstantiateWithFlags(&executable, graph, 0));
    check(cuGraphDestroy(graph));
    return executable;
  }

  CUresult allocate_on_another_thread() const {
    CUresult result = CUDA_SUCCESS;
    std::thread([&] {
      check(cuCtxSetCurrent(context_of(80)));
      CUdeviceptr address = 0;
      result = cuMemAlloc(&address, 4);
    }).join();
    return result;
  }

  CUfunction kernel = nullptr;
  CUdeviceptr number = 0;
  CUstream stream = nullptr;
  CUgraph graph = nullptr;
};

TEST_F(SimStream, WorkRunsInOrderAndOnlyWhenAwaited) {
  check(append(1, stream));
  check(append(2, stream));
  check(cuStreamSynchronize(make_stream()));
  EXPECT_EQ(read(), 0);
  check(cuStreamSynchronize(stream));
  EXPECT_EQ(read(), 12);
}

TEST_F(SimStream, BlockingStreamsAreOrderedWithTheLegacyStream) {
  check(append(1, make_stream(CU_STREAM_DEFAULT)));
  check(append(2, nullptr));
  check(append(3, CU_STREAM_PER_THREAD));
  EXPECT_EQ(read(), 123);
}

TEST_F(SimStream, ANonBlockingStreamDoesNotWaitForAnUpload) {
  const CUdeviceptr copy = allocate(4);
  const int seven = 7;
  check(cuMemcpyHtoD(number, &seven, 4));
  check(cuMemcpyDtoDAsync(copy, number, 4, stream));
  check(cuStreamSynchronize(stream));
  EXPECT_EQ(download<int>(copy, 1)[0], 0);
  EXPECT_EQ(read(), 7);
}

TEST_F(SimStream, TwoStreamsInterleaveTheirBlocks) {
  CUstream other = make_stream();
  std::set<int> orders;
  for (int i = 0; i < 200; ++i) {
    check(cuMemsetD8(number, 0, 4));
    check(cuCtxSynchronize());
    check(append(1, stream, 2));
    check(append(2, other, 2));
    check(cuCtxSynchronize());
    orders.insert(read());
  }
  EXPECT_THAT(orders, testing::ElementsAre(1122, 1212, 1221, 2112, 2121, 2211));
}

TEST_F(SimStream, ADestroyedStreamFinishesItsWorkAndTakesNoMore) {
  check(append(1, stream));
  check(cuStreamDestroy(stream));
  make_stream();
  EXPECT_EQ(append(2, stream), CUDA_ERROR_INVALID_HANDLE);
  check(cuCtxSynchronize());
  EXPECT_EQ(read(), 1);
}

TEST_F(SimStream, ThreadsShareAContext) {
  CUfunction add = load("KERNEL k(int* p) { atomicAdd(p, 1); }");
  const auto work = [&] {
    check(cuCtxSetCurrent(context_of(80)));
    CUstream own = make_stream();
    for (int i = 0; i < 500; ++i) {
      check(launch(add, {.stream = own}, number));
      check(cuStreamSynchronize(own));
    }
  };
  {
    const std::array threads{std::jthread(work), std::jthread(work), std::jthread(work)};
  }
  EXPECT_EQ(read(), 3 * 500 * 32);
}

TEST_F(SimStream, AnEventWaitsOnlyForEarlierWork) {
  std::array<CUevent, 2> events{};
  for (CUevent& event : events) {
    check(cuEventCreate(&event, CU_EVENT_DEFAULT));
    check(cuEventRecord(event, stream));
    check(append(1, stream));
  }
  float milliseconds = 0;
  EXPECT_EQ(cuEventElapsedTime(&milliseconds, events[0], events[1]), CUDA_ERROR_NOT_READY);
  check(cuEventSynchronize(events[1]));
  EXPECT_EQ(read(), 1);
  check(cuEventElapsedTime(&milliseconds, events[0], events[1]));
  EXPECT_GT(milliseconds, 0);
  check(cuEventDestroy(events[0]));
  EXPECT_EQ(cuEventSynchronize(events[0]), CUDA_ERROR_INVALID_HANDLE);
}

TEST_F(SimStream, AGraphRunsAtEachLaunchAndNotAtCapture) {
  CUgraphExec executable = capture_digit(4);
  check(cuGraphLaunch(executable, stream));
  check(cuGraphLaunch(executable, stream));
  check(cuGraphExecDestroy(executable));
  check(cuCtxSynchronize());
  EXPECT_EQ(read(), 44);
  EXPECT_EQ(cuGraphLaunch(executable, stream), CUDA_ERROR_INVALID_HANDLE);
}

TEST_F(SimStream, AGraphNeedsItsModule) {
  CUgraphExec executable = capture_digit(4);
  check(cuModuleUnload(last_module));
  EXPECT_EQ(cuGraphLaunch(executable, stream), CUDA_ERROR_INVALID_HANDLE);
}

TEST_F(SimStream, AllocatingOrSynchronizingInvalidatesACapture) {
  CUdeviceptr address = 0;
  const std::vector<std::function<CUresult()>> forbidden{
      [&] { return cuMemAlloc(&address, 4); }, [&] { return cuMemFree(number); },
      [&] { return cuStreamSynchronize(stream); }, [&] { return cuCtxSynchronize(); }};
  for (const auto& call : forbidden) {
    begin();
    EXPECT_EQ(call(), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    EXPECT_EQ(append(1, stream), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    EXPECT_EQ(end(), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    EXPECT_EQ(graph, nullptr);
  }
}

TEST_F(SimStream, TheCaptureModeSaysWhichThreadsMayAllocate) {
  begin(CU_STREAM_CAPTURE_MODE_GLOBAL);
  EXPECT_EQ(allocate_on_another_thread(), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  end();
  begin(CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
  EXPECT_EQ(allocate_on_another_thread(), CUDA_SUCCESS);
  EXPECT_THROW(allocate(4), std::runtime_error);
  end();
  begin(CU_STREAM_CAPTURE_MODE_RELAXED);
  EXPECT_NO_THROW(allocate(4));
  EXPECT_EQ(end(), CUDA_SUCCESS);
}

TEST_F(SimStream, TheLegacyStreamInvalidatesABlockingStreamsCapture) {
  stream = make_stream(CU_STREAM_DEFAULT);
  begin();
  EXPECT_EQ(append(1, nullptr), CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
  EXPECT_EQ(end(), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
}

TEST_F(SimStream, ACaptureBeginsOnceAndEndsOnItsOwnThread) {
  constexpr auto kMode = CU_STREAM_CAPTURE_MODE_GLOBAL;
  EXPECT_EQ(cuStreamBeginCapture(nullptr, kMode), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  EXPECT_EQ(end(), CUDA_ERROR_ILLEGAL_STATE);
  begin();
  EXPECT_EQ(cuStreamBeginCapture(stream, kMode), CUDA_ERROR_ILLEGAL_STATE);
  std::thread([&] { EXPECT_EQ(end(), CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD); }).join();
}

TEST_F(SimStream, ACapturedEventCannotBeAwaited) {
  CUevent event = nullptr;
  check(cuEventCreate(&event, CU_EVENT_DEFAULT));
  begin();
  check(cuEventRecord(event, stream));
  EXPECT_EQ(cuEventSynchronize(event), CUDA_ERROR_CAPTURED_EVENT);
}

}  // namespace
}  // namespace cuda_sim::test
