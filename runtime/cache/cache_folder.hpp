#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "runtime/cache/entry.hpp"
#include "runtime/cache/lock_file.hpp"

namespace blockjit {

/// A file that the cache made, known by its name: KEY.bjk, KEY.lock or KEY.bjk.HEX.tmp.
struct CacheFile {
  std::filesystem::path path;
  std::string key;
  bool is_entry = false;
  std::int64_t bytes = 0;
  std::chrono::system_clock::time_point last_used{};
};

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
  /// The same in any folder, trusted or not, and it does not count as a use.
  [[nodiscard]] std::optional<Entry> peek(const std::string& key) const;
  /// Puts the entry last in the order of eviction, if this user may.
  void mark_used(const std::string& key) const;

  /// Writes a file at a path in the folder, atomically, making any folders. Throws `system`.
  void write(const std::filesystem::path& file, std::string_view bytes) const;

  /// Makes the folder, and throws as `write` would if it cannot be written.
  void need_writable() const;

  /// What is held while a key is compiled. It only saves work: no result depends on it.
  [[nodiscard]] LockFile lock(const std::string& key, std::chrono::milliseconds patience) const;

  /// A scan, with the least recently used first. Empty if there is no folder. Throws `bad_file`.
  [[nodiscard]] std::vector<CacheFile> files() const;

  /// Returns whether this call removed it. It leaves what a living writer is using. Throws
  /// `system`.
  bool remove(const CacheFile& file) const;

 private:
  [[nodiscard]] std::optional<Entry> read(const std::string& key, bool to_run) const;
  void need_trust() const;
  [[noreturn]] void refuse(const std::string& cause) const;
  [[nodiscard]] mode_t folder_mode() const { return is_private_ ? 0700 : 0775; }

  std::filesystem::path path_;
  bool is_private_;
};

}  // namespace blockjit
