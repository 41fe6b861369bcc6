#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "runtime/cache/entry.hpp"

namespace blockjit {

/// A folder of entries. Any number of threads and processes may read and write it with no lock.
class CacheFolder {
 public:
  /// If the folder has to be made, `is_private` keeps other users out of it.
  explicit CacheFolder(std::filesystem::path path, bool is_private = false)
      : path_(std::move(path)), is_private_(is_private) {}

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  [[nodiscard]] std::filesystem::path file(const std::string& key) const;

  /// Entries are executable code, so a folder that anyone can write, or a private one that belongs
  /// to someone else, is neither read nor written. Returns which it is, or an empty string.
  [[nodiscard]] std::string distrust() const;

  /// Nothing if there is no such entry. Throws `BadEntry` if there is one that cannot be used.
  [[nodiscard]] std::optional<Entry> read(const std::string& key) const;

  /// Readers see the old file or the new one, whole, even after a crash. Throws `system`.
  void write(const Entry& entry) const;

 private:
  std::filesystem::path path_;
  bool is_private_;
};

}  // namespace blockjit
