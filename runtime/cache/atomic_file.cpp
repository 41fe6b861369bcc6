#include "runtime/cache/atomic_file.hpp"

#include <fcntl.h>
#include <fmt/format.h>

#include <random>
#include <system_error>

#include "runtime/base/posix.hpp"

namespace blockjit {

namespace fs = std::filesystem;

void write_atomically(const fs::path& path, std::string_view bytes) {
  check_size_limit(bytes.size());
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

void make_folders(const fs::path& path, mode_t mode) {
  if (fs::is_directory(path)) return;
  if (path.has_parent_path()) make_folders(path.parent_path(), mode);
  if (::mkdir(path.c_str(), mode) != 0 && errno != EEXIST) {
    throw std::system_error(errno, std::generic_category());
  }
}

}  // namespace blockjit
