#pragma once

#include <cuda.h>

#include <string>
#include <string_view>

namespace blockjit::cuda {

/// A function of libcuda, which is opened and initialized at first use. Throws `unsupported`, with
/// the remedy, if there is no driver or no GPU.
void* driver_function(const char* symbol);

/// "CUDA_ERROR_INVALID_VALUE (invalid argument)"
std::string describe(CUresult result);

/// Throws unless `result` is success.
void check(CUresult result, std::string_view what);

}  // namespace blockjit::cuda

#define BLOCKJIT_QUOTED(name) #name

/// The driver's function of this name. cuda.h's macros first add any version to it.
#define BLOCKJIT_DRIVER(name)                                         \
  [] {                                                                \
    static const auto function = reinterpret_cast<decltype(&(name))>( \
        ::blockjit::cuda::driver_function(BLOCKJIT_QUOTED(name)));    \
    return function;                                                  \
  }()

/// Calls it, and throws if it fails.
#define BLOCKJIT_CUDA_CALL(name, ...) \
  ::blockjit::cuda::check(BLOCKJIT_DRIVER(name)(__VA_ARGS__), #name)
