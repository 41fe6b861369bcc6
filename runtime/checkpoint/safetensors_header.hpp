#pragma once

#include <cstddef>
#include <span>

#include <blockjit/safetensors.hpp>

namespace blockjit {

/// A safetensors file is a little-endian u64 length, that many bytes of JSON, and the data. The
/// JSON gives each tensor's `dtype`, `shape` and `data_offsets`, and the tensors tile the data.
struct SafetensorsHeader {
  SafetensorsFile::Tensors tensors;
  SafetensorsFile::Metadata metadata;

  /// Reads and checks the header of a whole file. Throws `bad_file`, with the cause alone.
  static SafetensorsHeader parse(std::span<const std::byte> file);
};

}  // namespace blockjit
