#include "runtime/cache/cache_folder.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <random>
#include <system_error>

#include "codegen/fail.hpp"
#include "runtime/posix.hpp"

namespace blockjit {
namespace {

namespace fs = std::filesystem;

constexpr off_t kLargestEntry = off_t{256} << 20;

void write_atomically(const fs::path& path, std::string_view bytes) {
  std::random_device random;
  fs::path temporary = path;
  temporary += fmt::format(".{:08x}{:08x}.tmp", random(), random());
  const File file(temporary, O_WRONLY | O_CREAT | O_EXCL, 0644);
  try {
    file.write(bytes);
    file.sync();
    fs::rename(temporary, path);
  } catch (...) {
    std::error_code ignored;
    fs::remove(temporary, ignored);
    throw;
  }
}

// Not `create_directories`, which would let a umask of 0 make the folders world-writable.
void make_folders(const fs::path& path, mode_t mode) {
  if (fs::is_directory(path)) return;
  if (path.has_parent_path()) make_folders(path.parent_path(), mode);
  if (::mkdir(path.c_str(), mode) != 0 && errno != EEXIST) {
    throw std::system_error(errno, std::generic_category());
  }
}

}  // namespace

fs::path CacheFolder::file(const std::string& key) const { return path_ / (key + ".bjk"); }

std::string CacheFolder::distrust() const {
  struct stat status{};
  if (::stat(path_.c_str(), &status) != 0) return {};
  if ((status.st_mode & S_IWOTH) != 0) return "world-writable";
  return is_private_ && status.st_uid != ::geteuid() ? "another user's" : "";
}

std::optional<Entry> CacheFolder::read(const std::string& key) const {
  try {
    const File entry_file(file(key), O_RDONLY);
    const struct stat status = entry_file.status();
    if (const std::string why = distrust(); !why.empty()) throw BadEntry("its folder is " + why);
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

void CacheFolder::write(const Entry& entry) const {
  const auto refuse = [&](const std::string& cause) {
    fail(ErrorCode::system, "cannot write to the cache folder {}: {}", path_.string(), cause);
  };
  if (const std::string why = distrust(); !why.empty()) refuse("it is " + why + ", so not trusted");
  try {
    make_folders(path_, is_private_ ? 0700 : 0775);
    write_atomically(file(entry.key), entry.serialize());
  } catch (const std::system_error& error) {
    refuse(error.code().message());
  }
}

}  // namespace blockjit
