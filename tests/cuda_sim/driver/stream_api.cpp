// Entry points for streams, capture, graphs and events.

#include "tests/cuda_sim/driver/driver.hpp"

using cuda_sim::Capture;
using cuda_sim::Context;
using cuda_sim::Driver;
using cuda_sim::enter;
using cuda_sim::Event;
using cuda_sim::fail;
using cuda_sim::Graph;
using cuda_sim::required;
using cuda_sim::Stream;

namespace {

void refuse_if_capturing(Stream& stream) {
  if (!stream.capture) return;
  stream.capture->invalidated = true;
  fail(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "the stream is capturing");
}

void require_modules(const Driver& driver, const Graph& graph) {
  for (CUmodule module : graph.modules) {
    if (driver.modules.contains(module)) continue;
    fail(CUDA_ERROR_INVALID_HANDLE, "the graph has a kernel whose module was unloaded");
  }
}

Event& uncaptured_event(const Driver& driver, CUevent handle) {
  Event& event = driver.events.at(handle);
  event.context->require_usable();
  if (!event.captured) return event;
  std::optional<Capture>& capture = event.recorded.stream->capture;
  if (capture) capture->invalidated = true;
  fail(CUDA_ERROR_CAPTURED_EVENT, "the event was last recorded in a capture");
}

CUresult elapsed_time(float* milliseconds, CUevent start, CUevent end) {
  return enter("cuEventElapsedTime", [&](Driver& driver) {
    const auto time_of = [&](CUevent handle) {
      const Event& event = uncaptured_event(driver, handle);
      if (!event.timed || !event.recorded.stream) {
        fail(CUDA_ERROR_INVALID_HANDLE, "an event was never recorded, or has timing disabled");
      }
      if (!event.recorded.reached()) fail(CUDA_ERROR_NOT_READY);
      return *event.time;
    };
    const Event::Time from = time_of(start);
    required(milliseconds) = std::chrono::duration<float, std::milli>(time_of(end) - from).count();
  });
}

}  // namespace

CUresult cuStreamCreate(CUstream* handle, unsigned flags) {
  return enter(__func__, [&](Driver& driver) {
    Context& context = driver.current();
    CUstream& result = required(handle);
    if (flags > CU_STREAM_NON_BLOCKING) fail(CUDA_ERROR_INVALID_VALUE, "the flags are ", flags);
    result = driver.streams.add(context.add_stream(flags == CU_STREAM_DEFAULT));
  });
}

CUresult cuStreamDestroy(CUstream handle) {
  return enter(__func__, [&](Driver& driver) {
    driver.streams.at(handle).capture.reset();
    driver.streams.remove(handle);
  });
}

CUresult cuStreamSynchronize(CUstream handle) {
  return enter(__func__, [&](Driver& driver) {
    Stream& stream = driver.stream(handle);
    refuse_if_capturing(stream);
    driver.refuse_during_capture();
    stream.context->wait_for(stream);
  });
}

CUresult cuStreamBeginCapture(CUstream handle, CUstreamCaptureMode mode) {
  return enter(__func__, [&](Driver& driver) {
    Stream& stream = driver.stream(handle);
    if (&stream == stream.context->legacy_stream.get()) {
      fail(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "the legacy stream cannot capture");
    }
    if (stream.capture) fail(CUDA_ERROR_ILLEGAL_STATE, "the stream is already capturing");
    stream.capture = Capture{mode, std::this_thread::get_id(), Graph{stream.context, {}, {}}};
  });
}

CUresult cuStreamEndCapture(CUstream handle, CUgraph* graph) {
  return enter(__func__, [&](Driver& driver) {
    Stream& stream = driver.stream(handle);
    required(graph) = nullptr;
    if (!stream.capture) fail(CUDA_ERROR_ILLEGAL_STATE, "the stream is not capturing");
    if (stream.capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED &&
        stream.capture->thread != std::this_thread::get_id()) {
      fail(CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD, "another thread began the capture");
    }
    Capture capture = std::move(*stream.capture);
    stream.capture.reset();
    if (capture.invalidated) {
      fail(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "an earlier error invalidated the capture");
    }
    *graph = driver.graphs.add(std::move(capture.graph));
  });
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph handle,
                                     unsigned long long flags) {
  return enter(__func__, [&](Driver& driver) {
    driver.current();
    const Graph& graph = driver.graphs.at(handle);
    CUgraphExec& result = required(executable);
    if (flags != 0) fail(CUDA_ERROR_NOT_SUPPORTED, "flags are not simulated");
    require_modules(driver, graph);
    result = driver.executable_graphs.add(graph);
  });
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream handle) {
  return enter(__func__, [&](Driver& driver) {
    Stream& stream = driver.stream_of_current(handle);
    const Graph& graph = driver.executable_graphs.at(executable);
    driver.require_current(graph.context, "graph");
    refuse_if_capturing(stream);
    require_modules(driver, graph);
    for (const cuda_sim::Work& node : graph.nodes) stream.context->submit(stream, node);
  });
}

CUresult cuGraphDestroy(CUgraph handle) {
  return enter(__func__, [&](Driver& driver) { driver.graphs.remove(handle); });
}

CUresult cuGraphExecDestroy(CUgraphExec handle) {
  return enter(__func__, [&](Driver& driver) { driver.executable_graphs.remove(handle); });
}

CUresult cuEventCreate(CUevent* handle, unsigned flags) {
  return enter(__func__, [&](Driver& driver) {
    CUevent& result = required(handle);
    const bool timed = (flags & CU_EVENT_DISABLE_TIMING) == 0;
    result = driver.events.add(Event{&driver.current(), timed, false, {}, {}});
  });
}

// The time is the host's, so it measures the interpreter.
CUresult cuEventRecord(CUevent handle, CUstream stream_handle) {
  return enter(__func__, [&](Driver& driver) {
    Stream& stream = driver.stream(stream_handle);
    Event& event = driver.events.at(handle);
    if (event.context != stream.context) {
      fail(CUDA_ERROR_INVALID_HANDLE, "the event and the stream belong to different contexts");
    }
    const auto time = std::make_shared<Event::Time>();
    stream.context->submit(stream, [time](cuda_sim::Random&) {
      *time = std::chrono::steady_clock::now();
      return true;
    });
    event.captured = stream.capture.has_value();
    event.recorded = stream.end();
    event.time = time;
  });
}

CUresult cuEventSynchronize(CUevent handle) {
  return enter(__func__, [&](Driver& driver) {
    const Event& event = uncaptured_event(driver, handle);
    driver.refuse_during_capture();
    if (event.recorded.stream) event.context->wait({event.recorded});
  });
}

CUresult cuEventDestroy(CUevent handle) {
  return enter(__func__, [&](Driver& driver) { driver.events.remove(handle); });
}

// cuda.h maps the plain name to _v2, but a driver exports both.
#undef cuEventElapsedTime
// NOLINTBEGIN(readability-identifier-naming)
extern "C" [[gnu::visibility("default")]] CUresult cuEventElapsedTime(float* milliseconds,
                                                                      CUevent start, CUevent end) {
  return elapsed_time(milliseconds, start, end);
}

extern "C" [[gnu::visibility("default")]] CUresult cuEventElapsedTime_v2(float* milliseconds,
                                                                         CUevent start,
                                                                         CUevent end) {
  return elapsed_time(milliseconds, start, end);
}
// NOLINTEND(readability-identifier-naming)
