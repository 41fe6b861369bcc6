#include "runtime/cuda/driver.hpp"

#include <dlfcn.h>

#include "codegen/fail.hpp"

namespace blockjit::cuda {
namespace {

void* symbol_in(void* library, const char* symbol) {
  if (void* found = ::dlsym(library, symbol)) return found;
  fail(ErrorCode::unsupported,
       "the NVIDIA driver has no {}. Upgrade it to one for CUDA 12 or newer", symbol);
}

std::string describe(void* library, CUresult result) {
  const char* name = "an unknown error";
  const char* text = "";
  const auto ask = [&](const char* symbol, const char*& answer) {
    const char* given = nullptr;
    reinterpret_cast<decltype(&cuGetErrorName)>(symbol_in(library, symbol))(result, &given);
    if (given != nullptr) answer = given;
  };
  ask("cuGetErrorName", name);
  ask("cuGetErrorString", text);
  return fmt::format("{} ({})", name, text);
}

// If this throws, the next use tries again. The library is never closed.
void* library() {
  static void* const opened = [] {
    void* const driver = ::dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    if (driver == nullptr) {
      fail(ErrorCode::unsupported,
           "there is no NVIDIA driver: {}. Install one, or in a container, pass the GPU through. "
           "The CPU needs none",
           ::dlerror());
    }
    const CUresult result = reinterpret_cast<decltype(&cuInit)>(symbol_in(driver, "cuInit"))(0);
    if (result != CUDA_SUCCESS) {
      fail(ErrorCode::unsupported,
           "the NVIDIA driver did not start: {}. Check nvidia-smi and CUDA_VISIBLE_DEVICES",
           describe(driver, result));
    }
    return driver;
  }();
  return opened;
}

}  // namespace

void* driver_function(const char* symbol) { return symbol_in(library(), symbol); }

std::string describe(CUresult result) { return describe(library(), result); }

void check(CUresult result, std::string_view what) {
  if (result != CUDA_SUCCESS) fail(ErrorCode::system, "{} failed: {}", what, describe(result));
}

}  // namespace blockjit::cuda
