#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <vector>

namespace blockjit::measure {

/// The CPU's model name, with its family and model numbers.
std::string cpu_name();

/// Several times the last-level cache: data that rotates through this much comes from memory.
std::size_t rotation_bytes();

/// Where a CUDA toolkit may be: CUDA_HOME, then the installer's default.
std::vector<std::filesystem::path> cuda_toolkits();

}  // namespace blockjit::measure
