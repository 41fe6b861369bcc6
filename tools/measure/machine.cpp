#include "tools/measure/machine.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>

namespace blockjit::measure {
namespace {

std::string cpuinfo(const std::string& key) {
  std::ifstream file("/proc/cpuinfo");
  for (std::string line; std::getline(file, line);) {
    const std::size_t colon = line.find(": ");
    if (line.starts_with(key + "\t") && colon != std::string::npos) return line.substr(colon + 2);
  }
  return "unknown";
}

}  // namespace

std::string cpu_name() {
  return fmt::format("{} (family {}, model {})", cpuinfo("model name"), cpuinfo("cpu family"),
                     cpuinfo("model"));
}

std::size_t rotation_bytes() {
  std::size_t kibibytes = 0;
  std::ifstream("/sys/devices/system/cpu/cpu0/cache/index3/size") >> kibibytes;
  return std::max(4 * (kibibytes << 10), std::size_t{256} << 20);
}

std::vector<std::filesystem::path> cuda_toolkits() {
  std::vector<std::filesystem::path> folders{"/usr/local/cuda"};
  const char* home = std::getenv("CUDA_HOME");
  if (home != nullptr && *home != '\0' && folders[0] != home)
    folders.emplace(folders.begin(), home);
  return folders;
}

}  // namespace blockjit::measure
