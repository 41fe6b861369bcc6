#pragma once

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <string>
#include <system_error>

#include "codegen/fail.hpp"

namespace blockjit {

/// A new private folder, removed with its contents at the end of the scope.
class TemporaryFolder {
 public:
  TemporaryFolder() : TemporaryFolder(usual_parent()) {}
  explicit TemporaryFolder(const std::filesystem::path& parent) {
    std::string pattern = parent / "blockjit-XXXXXX";
    if (::mkdtemp(pattern.data()) == nullptr) {
      fail(ErrorCode::system, "cannot make {}: {}", pattern,
           std::generic_category().message(errno));
    }
    path_ = pattern;
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

 private:
  static std::filesystem::path usual_parent() {
    std::error_code error;
    std::filesystem::path parent = std::filesystem::temp_directory_path(error);
    if (!error) return parent;
    fail(ErrorCode::system, "there is no folder for temporary files, so set TMPDIR to one: {}",
         error.message());
  }

  std::filesystem::path path_;
};

}  // namespace blockjit
