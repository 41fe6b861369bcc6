#include "codegen/cuda/nvrtc_search.hpp"

#include <array>
#include <cstdlib>
#include <filesystem>

namespace blockjit::cuda {
namespace {

namespace fs = std::filesystem;

constexpr std::array kNames{"libnvrtc.so.13", "libnvrtc.so.12"};
/// NVIDIA's wheels are looked for under these minor versions of Python 3.
constexpr int kOldestPython = 8;
constexpr int kNewestPython = 20;

void add_prefix(const fs::path& prefix, std::vector<std::string>& found) {
  std::vector<fs::path> folders{prefix / "lib64", prefix / "lib"};
  for (int minor = kNewestPython; minor >= kOldestPython; --minor) {
    const fs::path python = prefix / "lib" / ("python3." + std::to_string(minor));
    for (const char* wheel : {"cu13", "cuda_nvrtc"}) {
      for (const char* packages : {"site-packages", "dist-packages"}) {
        folders.push_back(python / packages / "nvidia" / wheel / "lib");
      }
    }
  }
  std::error_code absent;
  for (const char* name : kNames) {
    for (const fs::path& folder : folders) {
      if (fs::exists(folder / name, absent)) found.push_back(folder / name);
    }
  }
}

/// Empty unless it is an absolute path, so that no library comes from the working folder.
fs::path folder_in(const char* variable) {
  const char* value = ::secure_getenv(variable);
  return value != nullptr && value[0] == '/' ? value : "";
}

}  // namespace

std::vector<std::string> nvrtc_candidates() {
  std::vector<std::string> found;
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH", "VIRTUAL_ENV", "CONDA_PREFIX"}) {
    if (const fs::path prefix = folder_in(variable); !prefix.empty()) add_prefix(prefix, found);
  }
  found.insert(found.end(), kNames.begin(), kNames.end());
  if (const fs::path home = folder_in("HOME"); !home.empty()) add_prefix(home / ".local", found);
  for (const char* prefix : {"/usr/local/cuda", "/opt/cuda", "/usr/local"})
    add_prefix(prefix, found);
  if (sizeof BLOCKJIT_NVRTC_LIBRARY > 1) found.emplace_back(BLOCKJIT_NVRTC_LIBRARY);
  return found;
}

}  // namespace blockjit::cuda
