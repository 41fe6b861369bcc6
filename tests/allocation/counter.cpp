#include "tests/allocation/counter.hpp"

#include <dlfcn.h>
#include <execinfo.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <string_view>

namespace {

std::atomic<int> count = 0;
std::atomic<bool> is_counting = false;

bool is_in_driver(void* code) {
  Dl_info info;
  return ::dladdr(code, &info) != 0 &&
         std::string_view(info.dli_fname).find("/libcuda.so") != std::string_view::npos;
}

void note() {
  if (!is_counting) return;
  std::array<void*, 6> callers{};
  ::backtrace(callers.data(), callers.size());
  if (std::ranges::none_of(callers, is_in_driver)) ++count;
}

}  // namespace

int blockjit::test::allocations() {
  // The first backtrace allocates.
  void* caller = nullptr;
  if (!is_counting) ::backtrace(&caller, 1);
  is_counting = true;
  return count;
}

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): glibc's own names.
extern "C" {
void* __libc_malloc(std::size_t size);
void* __libc_calloc(std::size_t count, std::size_t size);
void* __libc_realloc(void* old, std::size_t size);
void* __libc_memalign(std::size_t alignment, std::size_t size);

#pragma GCC visibility push(default)
void* malloc(std::size_t size) noexcept { return note(), __libc_malloc(size); }
void* calloc(std::size_t count, std::size_t size) noexcept {
  return note(), __libc_calloc(count, size);
}
void* realloc(void* old, std::size_t size) noexcept { return note(), __libc_realloc(old, size); }
void* memalign(std::size_t alignment, std::size_t size) noexcept {
  return note(), __libc_memalign(alignment, size);
}
void* aligned_alloc(std::size_t alignment, std::size_t size) noexcept {
  return memalign(alignment, size);
}
#pragma GCC visibility pop
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
