// What a user's template gets for <cstring> and <string.h>.
#pragma once

#include "templates/std/integers.hpp"

// NVRTC declares memcpy and memset itself, and has no memmove.
#ifndef __CUDACC__
extern "C" {
void* memcpy(void* to, const void* from, size_t bytes) noexcept;
void* memmove(void* to, const void* from, size_t bytes) noexcept;
void* memset(void* to, int value, size_t bytes) noexcept;
}
namespace std {
using ::memmove;
}
#endif

namespace std {
using ::memcpy, ::memset;
}
