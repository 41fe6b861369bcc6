// Entry points for device memory. Those with no stream argument use the legacy stream.

#include <cstring>

#include "tests/cuda_sim/driver/driver.hpp"

using cuda_sim::Context;
using cuda_sim::Driver;
using cuda_sim::enter;
using cuda_sim::fail;
using cuda_sim::Random;
using cuda_sim::required;

namespace {

// With unified addressing, a copy may name any device's memory.
uint8_t* bytes_at(const Driver& driver, CUdeviceptr address, size_t size) {
  for (const auto& context : driver.contexts) {
    if (uint8_t* bytes = context->memory.find(address, size)) return bytes;
  }
  fail(CUDA_ERROR_INVALID_VALUE, "no allocation holds ", size, " bytes at ",
       cuda_sim::Hex{address});
}

}  // namespace

CUresult cuMemAlloc(CUdeviceptr* address, size_t size) {
  return enter(__func__, [&](Driver& driver) {
    Context& context = driver.current();
    driver.refuse_during_capture();
    CUdeviceptr& result = required(address);
    if (size == 0) fail(CUDA_ERROR_INVALID_VALUE, "the size is 0");
    result = context.memory.allocate("an allocation", size);
  });
}

CUresult cuMemFree(CUdeviceptr address) {
  return enter(__func__, [&](Driver& driver) {
    driver.current();
    driver.refuse_during_capture();
    if (address == 0) return;
    for (const auto& owner : driver.contexts) {
      if (owner->memory.find(address, 1) == nullptr) continue;
      owner->wait_for_all();
      if (owner->memory.release(address)) return;
    }
    fail(CUDA_ERROR_INVALID_VALUE, "no allocation starts at ", cuda_sim::Hex{address});
  });
}

// From pageable memory, this returns once the bytes are staged. They may arrive later, and a
// non-blocking stream does not wait for them.
CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, size_t size) {
  return enter(__func__, [&](Driver& driver) {
    Context& context = driver.current();
    if (size == 0) return;
    bytes_at(driver, to, size);
    const uint8_t* first = &required(static_cast<const uint8_t*>(from));
    context.wait_for(*context.legacy_stream);
    context.submit(*context.legacy_stream,
                   [&driver, to, staged = std::vector<uint8_t>(first, first + size)](Random&) {
                     std::memcpy(bytes_at(driver, to, staged.size()), staged.data(), staged.size());
                     return true;
                   });
  });
}

CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, size_t size) {
  return enter(__func__, [&](Driver& driver) {
    Context& context = driver.current();
    if (size == 0) return;
    const uint8_t* bytes = bytes_at(driver, from, size);
    context.wait_for(*context.legacy_stream);
    std::memcpy(&required(static_cast<uint8_t*>(to)), bytes, size);
  });
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream handle) {
  return enter(__func__, [&](Driver& driver) {
    cuda_sim::Stream& stream = driver.stream_of_current(handle);
    if (size == 0) return;
    bytes_at(driver, to, size);
    bytes_at(driver, from, size);
    stream.context->submit(stream, [&driver, to, from, size](Random&) {
      std::memmove(bytes_at(driver, to, size), bytes_at(driver, from, size), size);
      return true;
    });
  });
}

CUresult cuMemsetD8(CUdeviceptr to, unsigned char value, size_t size) {
  return enter(__func__, [&](Driver& driver) {
    Context& context = driver.current();
    if (size == 0) return;
    bytes_at(driver, to, size);
    context.submit(*context.legacy_stream, [&driver, to, value, size](Random&) {
      std::memset(bytes_at(driver, to, size), value, size);
      return true;
    });
  });
}
