#include "runtime/measure/gpu_stream.hpp"

#include "runtime/cuda/context.hpp"
#include "runtime/cuda/gpu.hpp"

namespace blockjit::measure {
namespace {

template <typename Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, CUresult (*)(Handle)>;

CUdeviceptr address(const std::byte* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

Owned<CUstream> make_stream() {
  const auto destroy = BLOCKJIT_DRIVER(cuStreamDestroy);
  CUstream stream = nullptr;
  // A blocking stream, so that it keeps its order with the copies to and from the host.
  BLOCKJIT_CUDA_CALL(cuStreamCreate, &stream, CU_STREAM_DEFAULT);
  return {stream, destroy};
}

Owned<CUevent> make_event() {
  const auto destroy = BLOCKJIT_DRIVER(cuEventDestroy);
  CUevent event = nullptr;
  BLOCKJIT_CUDA_CALL(cuEventCreate, &event, CU_EVENT_DEFAULT);
  return {event, destroy};
}

Owned<CUgraph> record_graph(CUstream stream, const Work& queue) {
  const auto destroy = BLOCKJIT_DRIVER(cuGraphDestroy);
  CUgraph graph = nullptr;
  BLOCKJIT_CUDA_CALL(cuStreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
  try {
    queue();
  } catch (...) {
    // A stream that is left capturing would refuse all later work.
    if (BLOCKJIT_DRIVER(cuStreamEndCapture)(stream, &graph) == CUDA_SUCCESS) destroy(graph);
    throw;
  }
  BLOCKJIT_CUDA_CALL(cuStreamEndCapture, stream, &graph);
  return {graph, destroy};
}

double seconds_between(CUevent start, CUevent end) {
  // By its plain name, since the version that cuda.h picks is missing from drivers before 12.8.
  static const auto elapsed =
      reinterpret_cast<decltype(&cuEventElapsedTime)>(cuda::driver_function("cuEventElapsedTime"));
  float milliseconds = 0;
  cuda::check(elapsed(&milliseconds, start, end), "cuEventElapsedTime");
  return milliseconds / 1e3;
}

class DriverStream final : public GpuStream {
 public:
  explicit DriverStream(Device device) : device_(device), context_(device), current_(context_) {}

  [[nodiscard]] Device device() const override { return device_; }
  [[nodiscard]] void* handle() const override { return stream_.get(); }

  [[nodiscard]] std::int64_t l2_bytes() const override {
    CUdevice card = 0;
    int bytes = 0;
    BLOCKJIT_CUDA_CALL(cuDeviceGet, &card, device_.index());
    BLOCKJIT_CUDA_CALL(cuDeviceGetAttribute, &bytes, CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, card);
    return bytes;
  }

  std::shared_ptr<std::byte> allocate(std::size_t bytes) override {
    if (bytes == 0) return nullptr;
    const auto release = BLOCKJIT_DRIVER(cuMemFree);
    CUdeviceptr memory = 0;
    BLOCKJIT_CUDA_CALL(cuMemAlloc, &memory, bytes);
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the driver's addresses are integers.
    return {reinterpret_cast<std::byte*>(memory), [=](std::byte* /*data*/) { release(memory); }};
  }

  void upload(std::span<const std::byte> from, std::byte* to) override {
    BLOCKJIT_CUDA_CALL(cuMemcpyHtoD, address(to), from.data(), from.size());
  }

  void download(const std::byte* from, std::span<std::byte> to) override {
    BLOCKJIT_CUDA_CALL(cuStreamSynchronize, stream_.get());
    BLOCKJIT_CUDA_CALL(cuMemcpyDtoH, to.data(), address(from), to.size());
  }

  void copy(std::span<const std::byte> from, std::byte* to) override {
    BLOCKJIT_CUDA_CALL(cuMemcpyDtoDAsync, address(to), address(from.data()), from.size(),
                       stream_.get());
  }

  Timer capture(const Work& queue) override {
    const auto destroy = BLOCKJIT_DRIVER(cuGraphExecDestroy);
    CUgraphExec made = nullptr;
    BLOCKJIT_CUDA_CALL(cuGraphInstantiateWithFlags, &made, record_graph(stream_.get(), queue).get(),
                       0);
    const std::shared_ptr<CUgraphExec_st> graph(made, destroy);
    return [this, graph](std::int64_t replays) { return time(graph.get(), replays); };
  }

 private:
  double time(CUgraphExec graph, std::int64_t replays) {
    BLOCKJIT_CUDA_CALL(cuEventRecord, start_.get(), stream_.get());
    for (std::int64_t i = 0; i < replays; ++i) {
      BLOCKJIT_CUDA_CALL(cuGraphLaunch, graph, stream_.get());
    }
    BLOCKJIT_CUDA_CALL(cuEventRecord, end_.get(), stream_.get());
    BLOCKJIT_CUDA_CALL(cuEventSynchronize, end_.get());
    return seconds_between(start_.get(), end_.get());
  }

  Device device_;
  cuda::PrimaryContext context_;
  cuda::Current current_;
  Owned<CUstream> stream_ = make_stream();
  Owned<CUevent> start_ = make_event();
  Owned<CUevent> end_ = make_event();
};

}  // namespace

std::unique_ptr<GpuStream> GpuStream::open(Device device) {
  // Finding it first gives a bad index an error that names it.
  return std::make_unique<DriverStream>(cuda::find_gpu(device).device);
}

}  // namespace blockjit::measure
