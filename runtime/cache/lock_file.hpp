#pragma once

#include <chrono>
#include <filesystem>
#include <optional>

#include "runtime/base/posix.hpp"

namespace blockjit {

/// A lock between threads and processes, on a file that exists while it is held. It dies with its
/// holder, and the next holder removes the file.
class LockFile {
 public:
  /// It gives up after `patience`, or at once if the file cannot be made or locked.
  LockFile(std::filesystem::path path, std::chrono::milliseconds patience);
  LockFile(const LockFile&) = delete;
  LockFile& operator=(const LockFile&) = delete;
  ~LockFile();

  /// Whether it gave up because another holds it.
  [[nodiscard]] bool is_busy() const { return is_busy_; }

 private:
  std::filesystem::path path_;
  std::optional<File> held_;
  bool is_busy_ = false;
};

}  // namespace blockjit
