#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>

#include "codegen/plan.hpp"

namespace blockjit {

/// The XXH3-128 hash of a variant's config text and the generator's hash, as 32 hex digits.
std::string cache_key(std::string_view config);

/// Why an entry cannot be used.
class BadEntry : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The entry is whole, but another version of the library made it.
class StaleEntry : public BadEntry {
 public:
  using BadEntry::BadEntry;
};

/// One cached binary, which is the file KEY.bjk:
///
///     magic     the 8 bytes "BLOCKJIT"
///     version   number, 1
///     key       text
///     config    text
///     compiler  text
///     symbols   number, then for each: its name (text), offset and size (numbers)
///     code      text
///     checksum  number, the XXH3-64 of all that comes before it
///
/// A number is 8 bytes, little-endian. A text is its length as a number, then its bytes.
/// Every format version starts with the magic and the version, and ends with this checksum.
struct Entry {
  static constexpr std::uint64_t kVersion = 1;

  std::string key;
  std::string config;
  Binary binary;

  [[nodiscard]] std::string serialize() const;
  /// Throws `BadEntry`.
  static Entry parse(std::string_view bytes);
};

}  // namespace blockjit
