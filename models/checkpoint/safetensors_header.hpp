#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <blockjit/safetensors.hpp>

namespace blockjit {

/// What a header says of one tensor.
struct TensorHeader {
  std::string dtype;
  std::vector<std::int64_t> shape;
  std::int64_t bytes = 0;
  std::int64_t offset = 0;  ///< From the start of the file.
};

/// A safetensors file is a little-endian u64 length, that many bytes of JSON, and the data. The
/// JSON gives each tensor's `dtype`, `shape` and `data_offsets`, and the tensors tile the data.
struct SafetensorsHeader {
  std::map<std::string, TensorHeader, std::less<>> tensors;
  SafetensorsFile::Metadata metadata;

  /// Checks the header of a file of `file_bytes`, whose `start` holds all of the header that the
  /// file has. Throws `bad_file`, with the cause alone.
  static SafetensorsHeader parse(std::string_view start, std::int64_t file_bytes);
  /// Reads and checks a file's header, and maps nothing. Throws `bad_file`, naming the file.
  static SafetensorsHeader read(const std::filesystem::path& path);
};

/// A tensor of a file that is to be written.
struct PlannedTensor {
  std::string name;
  std::string dtype;
  std::vector<std::int64_t> shape;
  std::int64_t bytes = 0;
  std::int64_t offset = 0;  ///< From the start of the file.
};

/// Gives each tensor its offset, aligned for its type, and returns all that comes before the data.
std::string lay_out(std::vector<PlannedTensor*> tensors, const SafetensorsFile::Metadata& metadata);

/// As a file spells it, such as "F8_E4M3".
inline std::string_view name_of(DType type) { return traits(type).safetensors_name; }
/// Only the types that a format can hold.
std::optional<DType> dtype_named(std::string_view name);

inline bool holds_bytes(std::string_view dtype) { return dtype == "U8" || dtype == "I8"; }

inline bool is_lfs_pointer(std::string_view file) {
  return file.starts_with("version https://git-lfs");
}
inline constexpr std::string_view kLfsAdvice =
    "it is a Git LFS pointer, not the file itself; run 'git lfs pull'";

}  // namespace blockjit
