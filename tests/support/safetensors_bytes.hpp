#pragma once

#include <cstdint>
#include <string>

namespace blockjit::test {

/// A safetensors file with exactly this header and data.
inline std::string safetensors_bytes(const std::string& header, const std::string& data) {
  std::string bytes;
  for (int shift = 0; shift < 64; shift += 8) bytes += static_cast<char>(header.size() >> shift);
  return bytes + header + data;
}

/// One entry of a header.
inline std::string safetensors_entry(const std::string& name, const std::string& dtype,
                                     const std::string& shape, std::int64_t begin,
                                     std::int64_t end) {
  return '"' + name + R"(":{"dtype":")" + dtype + R"(","shape":[)" + shape +
         R"(],"data_offsets":[)" + std::to_string(begin) + "," + std::to_string(end) + "]}";
}

}  // namespace blockjit::test
