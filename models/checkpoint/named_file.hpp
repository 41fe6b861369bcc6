#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>

#include "runtime/base/posix.hpp"

namespace blockjit::checkpoint {

/// An open file whose failures are `Error`s that name it. Copies share it, and any number of
/// threads may read and write at once.
class NamedFile {
 public:
  /// It must be a regular file.
  static NamedFile to_read(const std::filesystem::path& path);
  /// Creates it if it is absent, and keeps what it holds.
  static NamedFile to_write(const std::filesystem::path& path);

  [[nodiscard]] std::int64_t size() const;
  [[nodiscard]] std::string read_all() const { return read_start(size()); }
  /// Its first bytes, and fewer than `most` only if it has fewer.
  [[nodiscard]] std::string read_start(std::int64_t most) const;
  void read(std::int64_t offset, std::span<std::byte> bytes) const;

  /// Claims the room at once where the file system can, so that a full disk shows early.
  void reserve(std::int64_t bytes) const;
  /// A long write starts on its way to the disk at once, so that the disk works while we do.
  void write(std::int64_t offset, std::span<const std::byte> bytes) const;
  void sync() const;

 private:
  struct Open {
    std::string path;
    File file;
  };

  NamedFile(const std::filesystem::path& path, bool writes);

  std::shared_ptr<const Open> open_;
};

}  // namespace blockjit::checkpoint
