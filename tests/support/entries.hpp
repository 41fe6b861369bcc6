#pragma once

#include <xxhash.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <string>
#include <vector>

namespace blockjit::test {

/// In order of their names.
inline std::vector<std::filesystem::path> entries_in(const std::filesystem::path& folder) {
  std::vector<std::filesystem::path> entries;
  for (const auto& file : std::filesystem::directory_iterator(folder)) {
    if (file.path().extension() == ".bjk") entries.push_back(file.path());
  }
  std::ranges::sort(entries);
  return entries;
}

/// An entry's bytes with the next format version, and a checksum to match.
inline std::string from_a_later_format(std::string bytes) {
  ++bytes[8];
  const std::uint64_t checksum = XXH3_64bits(bytes.data(), bytes.size() - sizeof checksum);
  std::memcpy(&bytes[bytes.size() - sizeof checksum], &checksum, sizeof checksum);
  return bytes;
}

}  // namespace blockjit::test
