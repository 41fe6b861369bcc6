// The headers of this folder are compiled three ways: into the library, into the CPU's kernels by
// Clang, and into a GPU's by NVRTC. So they are C++17, and use no standard header.
#pragma once

#ifdef __CUDACC__
#define BLOCKJIT_SHARED __host__ __device__ __forceinline__
#else
#define BLOCKJIT_SHARED inline
#endif

namespace blockjit::common {

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long;
using i64 = long;

template <typename T>
BLOCKJIT_SHARED constexpr T ceil_div(T value, T divisor) {
  return (value + divisor - 1) / divisor;
}

template <typename T>
BLOCKJIT_SHARED constexpr T round_up(T value, T multiple) {
  return ceil_div(value, multiple) * multiple;
}

template <typename T>
BLOCKJIT_SHARED constexpr T least(T first, T second) {
  return first < second ? first : second;
}

template <typename T>
BLOCKJIT_SHARED constexpr T greatest(T first, T second) {
  return first > second ? first : second;
}

}  // namespace blockjit::common
