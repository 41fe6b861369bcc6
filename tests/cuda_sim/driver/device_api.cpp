// Entry points for initialization, devices and contexts.

#include <cstdio>

#include "tests/cuda_sim/driver/driver.hpp"

using cuda_sim::Context;
using cuda_sim::context_stack;
using cuda_sim::ContextStack;
using cuda_sim::Driver;
using cuda_sim::enter;
using cuda_sim::fail;
using cuda_sim::required;

namespace {

CUcontext handle_of(Context* context) { return reinterpret_cast<CUcontext>(context); }

Context& context_of(const Driver& driver, CUcontext handle) {
  for (const auto& context : driver.contexts) {
    if (handle_of(context.get()) == handle) return *context;
  }
  fail(CUDA_ERROR_INVALID_CONTEXT, "the context does not exist");
}

void push(Context& context) {
  ContextStack& stack = context_stack();
  if (stack.depth == stack.entries.size()) {
    fail(CUDA_ERROR_OUT_OF_MEMORY, stack.depth, " contexts were pushed and not popped");
  }
  stack.entries[stack.depth++] = &context;
}

int attribute_of(const Driver& driver, const Context& device, CUdevice_attribute attribute) {
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
      return device.sm / 10;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
      return device.sm % 10;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
      return driver.sm_count;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK:
      return 48 * 1024;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN:
      return device.max_shared_per_block();
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR:
      return device.max_shared_per_block() + (device.sm >= 80 ? 1024 : 0);
    case CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE:
      return 1 << 20;  // Small, so that a benchmark needs few buffers to outgrow it.
    case CU_DEVICE_ATTRIBUTE_WARP_SIZE:
      return cuda_sim::kLanes;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
      return 1024;
    default:
      fail(CUDA_ERROR_INVALID_VALUE, "attribute ", attribute, " is not simulated");
  }
}

}  // namespace

CUresult cuInit(unsigned flags) {
  return flags != 0 ? CUDA_ERROR_INVALID_VALUE : cuda_sim::initialize();
}

CUresult cuDriverGetVersion(int* version) { return cuda_sim::read_driver_version(version); }

// NVRTC 13 opens libcuda.so.1 to use the driver's compile cache, and crashes if this is missing.
CUresult cuGetExportTable(const void** table, const CUuuid*) {
  if (table != nullptr) *table = nullptr;
  return CUDA_ERROR_NOT_SUPPORTED;
}

CUresult cuDeviceGetCount(int* count) {
  return enter(__func__, [&](Driver& driver) { required(count) = driver.contexts.size(); });
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return enter(__func__,
               [&](Driver& driver) { required(device) = driver.device(ordinal).ordinal; });
}

CUresult cuDeviceGetName(char* name, int length, CUdevice device) {
  return enter(__func__, [&](Driver& driver) {
    if (length <= 0) fail(CUDA_ERROR_INVALID_VALUE, "the length is ", length);
    std::snprintf(&required(name), length, "simulated sm_%d", driver.device(device).sm);
  });
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  return enter(__func__, [&](Driver& driver) {
    required(value) = attribute_of(driver, driver.device(device), attribute);
  });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* handle, CUdevice device) {
  return enter(__func__, [&](Driver& driver) {
    Context& context = driver.device(device);
    required(handle) = handle_of(&context);
    ++context.retains;
  });
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  return enter(__func__, [&](Driver& driver) {
    Context& context = driver.device(device);
    if (context.retains == 0) fail(CUDA_ERROR_INVALID_CONTEXT, "the context is not retained");
    if (--context.retains > 0) return;
    context.reset();
    driver.modules.remove_all_of(context);
    driver.functions.remove_all_of(context);
    driver.streams.remove_all_of(context);
    driver.events.remove_all_of(context);
    driver.graphs.remove_all_of(context);
    driver.executable_graphs.remove_all_of(context);
  });
}

CUresult cuCtxGetCurrent(CUcontext* handle) {
  return enter(__func__, [&](Driver&) {
    const ContextStack& stack = context_stack();
    required(handle) = stack.depth == 0 ? nullptr : handle_of(stack.entries[stack.depth - 1]);
  });
}

CUresult cuCtxSetCurrent(CUcontext handle) {
  return enter(__func__, [&](Driver& driver) {
    Context* context = handle == nullptr ? nullptr : &context_of(driver, handle);
    if (context_stack().depth > 0) --context_stack().depth;
    if (context != nullptr) push(*context);
  });
}

CUresult cuCtxPushCurrent(CUcontext handle) {
  return enter(__func__, [&](Driver& driver) { push(context_of(driver, handle)); });
}

CUresult cuCtxPopCurrent(CUcontext* handle) {
  return enter(__func__, [&](Driver&) {
    ContextStack& stack = context_stack();
    if (stack.depth == 0) fail(CUDA_ERROR_INVALID_CONTEXT, "this thread has no current context");
    --stack.depth;
    if (handle != nullptr) *handle = handle_of(stack.entries[stack.depth]);
  });
}

CUresult cuCtxSynchronize() {
  return enter(__func__, [&](Driver& driver) {
    Context& context = driver.current();
    bool capturing = false;
    for (const auto& stream : context.streams) {
      std::optional<cuda_sim::Capture>& capture = stream->capture;
      if (capture) capturing = capture->invalidated = true;
    }
    if (capturing) {
      fail(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "one of the context's streams is capturing");
    }
    context.wait_for_all();
  });
}
