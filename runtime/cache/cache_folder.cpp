#include "runtime/cache/cache_folder.hpp"

#include <fcntl.h>
#include <fnmatch.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <ctime>
#include <system_error>

#include "codegen/fail.hpp"
#include "runtime/cache/atomic_file.hpp"

namespace blockjit {
namespace {

namespace fs = std::filesystem;
using Clock = std::chrono::system_clock;

constexpr off_t kLargestEntry = off_t{256} << 20;
constexpr std::size_t kKeyDigits = 32;

Clock::time_point time_of(const timespec& time) {
  return Clock::time_point(std::chrono::seconds(time.tv_sec) +
                           std::chrono::nanoseconds(time.tv_nsec));
}

std::optional<CacheFile> ours(const fs::path& path) {
  const std::string name = path.filename();
  if (name.find_first_not_of("0123456789abcdef") != kKeyDigits) return std::nullopt;
  const std::string ending = name.substr(kKeyDigits);
  if (ending != ".bjk" && ending != ".lock" &&
      ::fnmatch(".bjk.????????????????.tmp", ending.c_str(), 0) != 0) {
    return std::nullopt;
  }
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  return CacheFile{.path = path,
                   .key = name.substr(0, kKeyDigits),
                   .is_entry = ending == ".bjk",
                   .bytes = status.st_size,
                   .last_used = std::max(time_of(status.st_atim), time_of(status.st_mtim))};
}

}  // namespace

fs::path CacheFolder::file(const std::string& key) const { return path_ / (key + ".bjk"); }

std::string CacheFolder::distrust() const {
  struct stat status{};
  if (::stat(path_.c_str(), &status) != 0) return {};
  if ((status.st_mode & S_IWOTH) != 0) return "world-writable";
  return is_private_ && status.st_uid != ::geteuid() ? "another user's" : "";
}

std::optional<Entry> CacheFolder::read(const std::string& key) const { return read(key, true); }

std::optional<Entry> CacheFolder::peek(const std::string& key) const { return read(key, false); }

std::optional<Entry> CacheFolder::read(const std::string& key, bool to_run) const {
  try {
    const File entry_file(file(key), O_RDONLY);
    // Only its owner is allowed this, which is why it is no flag of the open.
    if (!to_run) ::fcntl(entry_file.descriptor(), F_SETFL, O_NONBLOCK | O_NOATIME);
    const struct stat status = entry_file.status();
    if (const std::string why = to_run ? distrust() : ""; !why.empty()) {
      throw BadEntry("its folder is " + why);
    }
    if (!S_ISREG(status.st_mode)) throw BadEntry("it is not a regular file");
    if ((status.st_mode & S_IWOTH) != 0) throw BadEntry("it is world-writable");
    if (status.st_size > kLargestEntry) throw BadEntry("it is too large");
    Entry entry = Entry::parse(entry_file.read(status.st_size));
    if (entry.key != key) throw BadEntry("it belongs to another key");
    return entry;
  } catch (const std::system_error& error) {
    if (error.code().value() == ENOENT || error.code().value() == ENOTDIR) return std::nullopt;
    throw BadEntry("it cannot be read: " + error.code().message());
  }
}

// The time of access, so that backups see no change. Mounts seldom keep it up by themselves.
void CacheFolder::mark_used(const std::string& key) const {
  std::array<timespec, 2> times{{{}, {.tv_sec = 0, .tv_nsec = UTIME_OMIT}}};
  std::timespec_get(times.data(), TIME_UTC);
  ::utimensat(AT_FDCWD, file(key).c_str(), times.data(), 0);
}

void CacheFolder::refuse(const std::string& cause) const {
  fail(ErrorCode::system, "cannot write to the cache folder {}: {}", path_.string(), cause);
}

void CacheFolder::need_trust() const {
  if (const std::string why = distrust(); !why.empty()) refuse("it is " + why + ", so not trusted");
}

void CacheFolder::need_writable() const try {
  need_trust();
  make_folders(path_, folder_mode());
  if (::access(path_.c_str(), W_OK) != 0) refuse(std::generic_category().message(errno));
} catch (const std::system_error& error) {
  refuse(error.code().message());
}

void CacheFolder::write(const fs::path& file, std::string_view bytes) const {
  need_trust();
  // Someone may delete the folder under us.
  for (int tries_left = 2;; --tries_left) {
    try {
      make_folders(file.parent_path(), folder_mode());
      write_atomically(file, bytes);
      return;
    } catch (const std::system_error& error) {
      if (error.code().value() != ENOENT || tries_left == 0) refuse(error.code().message());
    }
  }
}

LockFile CacheFolder::lock(const std::string& key, std::chrono::milliseconds patience) const {
  try {
    need_writable();
  } catch (const Error&) {
    return {{}, {}};  // The write that follows reports it.
  }
  return {path_ / (key + ".lock"), patience};
}

std::vector<CacheFile> CacheFolder::files() const {
  std::vector<CacheFile> found;
  std::error_code error;
  for (fs::directory_iterator file(path_, error), end; !error && file != end;
       file.increment(error)) {
    if (auto described = ours(file->path())) found.push_back(std::move(*described));
  }
  if (error && error != std::errc::no_such_file_or_directory) {
    fail(ErrorCode::bad_file, "cannot read the cache folder {}: {}", path_.string(),
         error.message());
  }
  std::ranges::sort(found, {}, &CacheFile::last_used);
  return found;
}

bool CacheFolder::remove(const CacheFile& file) const {
  std::optional<LockFile> writer;
  if (!file.is_entry &&
      writer.emplace(path_ / (file.key + ".lock"), std::chrono::seconds(0)).is_busy()) {
    return false;
  }
  if (file.path.extension() == ".lock") return true;  // It goes as we let go of it.
  if (::unlink(file.path.c_str()) == 0) return true;
  if (errno == ENOENT) return false;
  fail(ErrorCode::system, "cannot remove {}: {}", file.path.string(),
       std::generic_category().message(errno));
}

}  // namespace blockjit
