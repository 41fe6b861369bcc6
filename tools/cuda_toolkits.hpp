#pragma once

#include <cstdlib>
#include <filesystem>
#include <vector>

namespace blockjit {

/// Where a CUDA toolkit may be: CUDA_HOME, then the installer's default.
inline std::vector<std::filesystem::path> cuda_toolkits() {
  std::vector<std::filesystem::path> folders{"/usr/local/cuda"};
  const char* home = std::getenv("CUDA_HOME");
  if (home != nullptr && *home != '\0' && folders[0] != home) {
    folders.emplace(folders.begin(), home);
  }
  return folders;
}

}  // namespace blockjit
