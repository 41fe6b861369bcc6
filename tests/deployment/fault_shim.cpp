// Preloaded into a process, to make one of its calls to the file system go wrong.
//
//     FAULT_CALL   flock, write, fsync, rename, unlink, or any
//     FAULT_COUNT  which of those calls, from 1
//     FAULT        kill or stop it just before; or full: that call and every later one fail
//
// Half of a write goes through first.

#include <dlfcn.h>
#include <sys/types.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <string_view>

namespace {

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

bool is_due(std::string_view call) {
  static std::atomic<long> count = 0;
  if (variable("FAULT_CALL") != call && variable("FAULT_CALL") != "any") return false;
  const char* text = std::getenv("FAULT_COUNT");
  const long wanted = text == nullptr ? 1 : std::strtol(text, nullptr, 10);
  return variable("FAULT") == "full" ? ++count >= wanted : ++count == wanted;
}

/// Returns whether the call fails.
bool strike() {
  errno = ENOSPC;
  if (variable("FAULT") == "full") return true;
  std::raise(variable("FAULT") == "stop" ? SIGSTOP : SIGKILL);
  return false;
}

template <typename Result = int, typename... Args>
Result real(const char* name, Args... args) {
  return reinterpret_cast<Result (*)(Args...)>(::dlsym(RTLD_NEXT, name))(args...);
}

template <typename... Args>
int faulty(const char* name, Args... args) {
  return is_due(name) && strike() ? -1 : real(name, args...);
}

}  // namespace

// Under names of their own, so that they need not match the C library's declarations.
#pragma GCC visibility push(default)
int shim_flock(int file, int how) asm("flock");
int shim_fsync(int file) asm("fsync");
int shim_rename(const char* from, const char* to) asm("rename");
int shim_unlink(const char* path) asm("unlink");
ssize_t shim_write(int file, const void* bytes, size_t size) asm("write");
#pragma GCC visibility pop

int shim_flock(int file, int how) { return faulty("flock", file, how); }
int shim_fsync(int file) { return faulty("fsync", file); }
int shim_rename(const char* from, const char* to) { return faulty("rename", from, to); }
int shim_unlink(const char* path) { return faulty("unlink", path); }

ssize_t shim_write(int file, const void* bytes, size_t size) {
  if (file <= 2 || size < 2 || !is_due("write")) return real<ssize_t>("write", file, bytes, size);
  const auto half = real<ssize_t>("write", file, bytes, size / 2);
  return strike() ? -1 : half;
}
