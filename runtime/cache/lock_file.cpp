#include "runtime/cache/lock_file.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <system_error>

namespace blockjit {
namespace {

/// NFS locks only files that are open for writing, but another user's may not allow that.
void open_to_lock(const std::filesystem::path& path, std::optional<File>& file) {
  try {
    file.emplace(path, O_RDWR | O_CREAT | O_NOFOLLOW, 0664);
  } catch (const std::system_error&) {
    file.emplace(path, O_RDONLY | O_NOFOLLOW);
  }
}

bool still_names(const std::filesystem::path& path, const File& file) {
  struct stat named{};
  return ::lstat(path.c_str(), &named) == 0 && named.st_ino == file.status().st_ino;
}

}  // namespace

LockFile::LockFile(std::filesystem::path path, std::chrono::milliseconds patience)
    : path_(std::move(path)) {
  const auto deadline = std::chrono::steady_clock::now() + patience;
  try {
    // A holder removes the file, so one that was waited for may no longer be the lock.
    do {
      open_to_lock(path_, held_);
      if (held_ && held_->lock(deadline) && still_names(path_, *held_)) return;
    } while (std::chrono::steady_clock::now() < deadline);
    is_busy_ = true;
  } catch (const std::system_error&) {
    // Where the file system has no locks, the file is of no use to anyone.
    if (held_) ::unlink(path_.c_str());
  }
  held_.reset();
}

LockFile::~LockFile() {
  if (held_) ::unlink(path_.c_str());
}

}  // namespace blockjit
