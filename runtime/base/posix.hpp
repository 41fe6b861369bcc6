#pragma once

#include <sys/stat.h>
#include <sys/types.h>

#include <chrono>
#include <cstddef>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

namespace blockjit {

/// An open file. Every failure is a `std::system_error` whose `code()` is the errno.
class File {
 public:
  /// Opening never waits, even for a pipe, and the file is closed on `exec`.
  File(const std::filesystem::path& path, int flags, mode_t mode = 0);
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  [[nodiscard]] int descriptor() const { return descriptor_; }
  [[nodiscard]] struct stat status() const;
  /// Up to `most` bytes, and fewer only at the end of the file.
  [[nodiscard]] std::string read(std::size_t most) const;
  void write(std::string_view bytes) const;
  void sync() const;
  /// Takes the file's advisory lock until it is closed. False if another still holds it by then.
  [[nodiscard]] bool lock(std::chrono::steady_clock::time_point deadline) const;

 private:
  int descriptor_;
};

/// Throws EFBIG if the process may not have so large a file, since writing it would raise a signal.
void check_size_limit(std::size_t bytes);

/// Mapped pages. A failure is an `Error` with the code `system`.
class Mapping {
 public:
  /// Zeroed, writable memory, in huge pages where the system gives them.
  explicit Mapping(std::size_t bytes);
  /// The start of a file, read-only.
  Mapping(const File& file, std::size_t bytes);
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  ~Mapping();

  [[nodiscard]] std::span<std::byte> bytes() const { return bytes_; }
  /// From here on the pages can be run, and cannot be written.
  void make_executable() const;

 private:
  std::span<std::byte> bytes_;
};

}  // namespace blockjit
