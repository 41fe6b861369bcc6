#include "runtime/base/posix.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>
#include <thread>

#include "codegen/fail.hpp"

namespace blockjit {
namespace {

constexpr std::size_t kHugePageBytes = std::size_t{2} << 20;

template <typename Call>
auto checked(Call call) {
  while (true) {
    const auto result = call();
    if (result >= 0) return result;
    if (errno != EINTR) throw std::system_error(errno, std::generic_category());
  }
}

std::span<std::byte> map(std::size_t bytes, int protection, int flags, int descriptor) {
  void* const start = ::mmap(nullptr, bytes, protection, MAP_PRIVATE | flags, descriptor, 0);
  if (start == MAP_FAILED) {
    fail(ErrorCode::system, "cannot map {} bytes: {}", bytes,
         std::generic_category().message(errno));
  }
  return {static_cast<std::byte*>(start), bytes};
}

}  // namespace

File::File(const std::filesystem::path& path, int flags, mode_t mode)
    : descriptor_(
          checked([&] { return ::open(path.c_str(), flags | O_CLOEXEC | O_NONBLOCK, mode); })) {}

File::~File() { ::close(descriptor_); }

struct stat File::status() const {
  struct stat status{};
  checked([&] { return ::fstat(descriptor_, &status); });
  return status;
}

std::string File::read(std::size_t most) const {
  std::string bytes(most, '\0');
  std::size_t filled = 0;
  while (filled < most) {
    const ssize_t got = checked([&] { return ::read(descriptor_, &bytes[filled], most - filled); });
    if (got == 0) break;
    filled += static_cast<std::size_t>(got);
  }
  bytes.resize(filled);
  return bytes;
}

void File::write(std::string_view bytes) const {
  while (!bytes.empty()) {
    bytes.remove_prefix(checked([&] { return ::write(descriptor_, bytes.data(), bytes.size()); }));
  }
}

void File::sync() const {
  checked([&] { return ::fsync(descriptor_); });
}

// By polling, since only a signal can end a wait in `flock`.
bool File::lock(std::chrono::steady_clock::time_point deadline) const {
  constexpr std::chrono::microseconds kLongestPause(20'000);
  for (std::chrono::microseconds pause(100); ::flock(descriptor_, LOCK_EX | LOCK_NB) != 0;
       pause = std::min(pause * 3 / 2, kLongestPause)) {
    if (errno != EWOULDBLOCK && errno != EINTR)
      throw std::system_error(errno, std::generic_category());
    if (std::chrono::steady_clock::now() >= deadline) return false;
    std::this_thread::sleep_for(pause);
  }
  return true;
}

void check_size_limit(std::size_t bytes) {
  rlimit limit{};
  if (::getrlimit(RLIMIT_FSIZE, &limit) == 0 && bytes > limit.rlim_cur) {
    throw std::system_error(EFBIG, std::generic_category());
  }
}

Mapping::Mapping(std::size_t bytes)
    : bytes_(map(bytes, PROT_READ | PROT_WRITE, MAP_ANONYMOUS, -1)) {
  if (bytes >= kHugePageBytes) ::madvise(bytes_.data(), bytes, MADV_HUGEPAGE);
}

Mapping::Mapping(const File& file, std::size_t bytes)
    : bytes_(map(bytes, PROT_READ, 0, file.descriptor())) {}

Mapping::~Mapping() { ::munmap(bytes_.data(), bytes_.size()); }

void Mapping::make_executable() const {
  if (::mprotect(bytes_.data(), bytes_.size(), PROT_READ | PROT_EXEC) != 0) {
    fail(ErrorCode::system, "the system does not let this process run generated code: {}",
         std::generic_category().message(errno));
  }
}

}  // namespace blockjit
