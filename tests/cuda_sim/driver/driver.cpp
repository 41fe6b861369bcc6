#include "tests/cuda_sim/driver/driver.hpp"

#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <string_view>

namespace cuda_sim {
namespace {

std::mutex lock;
// Never destroyed, because other libraries call the driver from their static destructors.
Driver* instance = nullptr;

int parse_number(const char* name, std::string_view text) {
  int value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc{} || end != text.data() + text.size() || value < 0) {
    fail(CUDA_ERROR_INVALID_VALUE, name, " has `", text, "` where a number belongs");
  }
  return value;
}

std::unique_ptr<Driver> make_driver() {
  auto driver = std::make_unique<Driver>();
  driver->version = number_setting("CUDA_SIM_DRIVER", "13000");
  driver->sm_count = number_setting("CUDA_SIM_SMS", "4");
  const int seed = number_setting("CUDA_SIM_SEED", "1");
  std::istringstream devices{std::string(setting("CUDA_SIM_DEVICES", "80"))};
  for (std::string sm; std::getline(devices, sm, ',');) {
    driver->contexts.push_back(std::make_unique<Context>(
        driver->contexts.size(), parse_number("CUDA_SIM_DEVICES", sm), seed));
  }
  if (driver->contexts.empty()) fail(CUDA_ERROR_NO_DEVICE);
  return driver;
}

CUresult guarded(const char* entry_point, const std::function<void()>& body) {
  const std::lock_guard guard(lock);
  try {
    body();
    return CUDA_SUCCESS;
  } catch (const Error& error) {
    if (!error.message.empty()) {
      std::fprintf(stderr, "cuda_sim: %s: %s\n", entry_point, error.message.c_str());
    }
    return error.code;
  } catch (const std::bad_alloc&) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
}

}  // namespace

std::string_view setting(const char* name, const char* fallback) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : fallback;
}

int number_setting(const char* name, const char* fallback) {
  return parse_number(name, setting(name, fallback));
}

uint64_t next_handle() {
  static uint64_t last = 0x1000;  // Above the default streams' handles.
  return last += 16;
}

ContextStack& context_stack() {
  thread_local ContextStack stack{};
  return stack;
}

CUresult initialize() {
  return guarded("cuInit", [] {
    if (instance == nullptr) instance = make_driver().release();
  });
}

CUresult read_driver_version(int* version) {
  return guarded("cuDriverGetVersion", [&] {
    required(version) =
        instance != nullptr ? instance->version : number_setting("CUDA_SIM_DRIVER", "13000");
  });
}

CUresult enter(const char* entry_point, const std::function<void(Driver&)>& body) {
  return guarded(entry_point, [&] {
    if (instance == nullptr) fail(CUDA_ERROR_NOT_INITIALIZED, "cuInit has not succeeded");
    body(*instance);
  });
}

Context& Driver::device(CUdevice ordinal) const {
  if (ordinal < 0 || std::cmp_greater_equal(ordinal, contexts.size())) {
    fail(CUDA_ERROR_INVALID_DEVICE, "there is no device ", ordinal, " among ", contexts.size());
  }
  return *contexts[ordinal];
}

Context& Driver::current() const {
  const ContextStack& stack = context_stack();
  if (stack.depth == 0) fail(CUDA_ERROR_INVALID_CONTEXT, "this thread has no current context");
  Context& context = *stack.entries[stack.depth - 1];
  context.require_usable();
  return context;
}

void Driver::require_current(const Context* owner, const char* kind) const {
  if (owner == &current()) return;
  fail(CUDA_ERROR_INVALID_HANDLE, "the ", kind, " belongs to device ", owner->ordinal,
       ", but the current context is that of device ", current().ordinal);
}

Stream& Driver::stream(CUstream handle) const {
  if (handle == nullptr || handle == CU_STREAM_LEGACY) return *current().legacy_stream;
  if (handle == CU_STREAM_PER_THREAD) return *current().per_thread_stream();
  Stream& found = streams.at(handle);
  found.context->require_usable();
  return found;
}

Stream& Driver::stream_of_current(CUstream handle) const {
  Stream& found = stream(handle);
  require_current(found.context, "stream");
  return found;
}

void Driver::refuse_during_capture() const {
  bool refused = false;
  for (const auto& context : contexts) {
    for (const auto& stream : context->streams) {
      std::optional<Capture>& capture = stream->capture;
      if (!capture || capture->mode == CU_STREAM_CAPTURE_MODE_RELAXED) continue;
      if (capture->mode == CU_STREAM_CAPTURE_MODE_GLOBAL ||
          capture->thread == std::this_thread::get_id()) {
        refused = capture->invalidated = true;
      }
    }
  }
  if (refused)
    fail(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "not allowed while a stream is capturing");
}

}  // namespace cuda_sim
