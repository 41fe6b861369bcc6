#include "models/checkpoint/named_file.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "codegen/fail.hpp"

namespace blockjit::checkpoint {
namespace {

constexpr std::int64_t kLongWrite = 1 << 17;

[[noreturn]] void fail_to(bool write, const std::string& path, const std::string& cause) {
  fail(write ? ErrorCode::system : ErrorCode::bad_file, "cannot {} {}: {}",
       write ? "write" : "read", path, cause);
}

[[noreturn]] void fail_with_errno(bool write, const std::string& path) {
  fail_to(write, path, std::generic_category().message(errno));
}

}  // namespace

NamedFile::NamedFile(const std::filesystem::path& path, bool writes) try
    : open_(new Open{.path = path.string(),
                     .file = File(path, writes ? O_RDWR | O_CREAT | O_NOFOLLOW : O_RDONLY, 0666)}) {
  if (!S_ISREG(open_->file.status().st_mode)) {
    fail_to(writes, open_->path, "it is not a regular file");
  }
} catch (const std::system_error& error) {
  fail_to(writes, path.string(), error.code().message());
}

NamedFile NamedFile::to_read(const std::filesystem::path& path) { return {path, false}; }

NamedFile NamedFile::to_write(const std::filesystem::path& path) { return {path, true}; }

std::int64_t NamedFile::size() const {
  struct stat status{};
  if (::fstat(open_->file.descriptor(), &status) != 0) fail_with_errno(false, open_->path);
  return status.st_size;
}

std::string NamedFile::read_start(std::int64_t most) const {
  std::string text(std::min(most, size()), '\0');
  read(0, std::as_writable_bytes(std::span(text)));
  return text;
}

void NamedFile::read(std::int64_t offset, std::span<std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t got = ::pread(open_->file.descriptor(), bytes.data(), bytes.size(), offset);
    if (got < 0 && errno == EINTR) continue;
    if (got < 0) fail_with_errno(false, open_->path);
    if (got == 0) fail_to(false, open_->path, "it became shorter while it was being read");
    bytes = bytes.subspan(got);
    offset += got;
  }
}

void NamedFile::reserve(std::int64_t bytes) const {
  if (::fallocate(open_->file.descriptor(), 0, 0, bytes) == 0) return;
  if (errno == ENOSPC || errno == EDQUOT || errno == EFBIG) fail_with_errno(true, open_->path);
}

void NamedFile::write(std::int64_t offset, std::span<const std::byte> bytes) const {
  const std::int64_t start = offset;
  while (!bytes.empty()) {
    const ssize_t put = ::pwrite(open_->file.descriptor(), bytes.data(), bytes.size(), offset);
    if (put < 0 && errno == EINTR) continue;
    if (put < 0) fail_with_errno(true, open_->path);
    bytes = bytes.subspan(put);
    offset += put;
  }
  // Only a hint: `sync` reports what went wrong.
  if (offset - start >= kLongWrite) {
    ::sync_file_range(open_->file.descriptor(), start, offset - start, SYNC_FILE_RANGE_WRITE);
  }
}

void NamedFile::sync() const {
  if (::fsync(open_->file.descriptor()) != 0) fail_with_errno(true, open_->path);
}

}  // namespace blockjit::checkpoint
