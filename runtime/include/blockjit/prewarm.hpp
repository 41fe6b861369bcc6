#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include <blockjit/export.hpp>
#include <blockjit/spec.hpp>
#include <blockjit/target.hpp>

namespace blockjit {

/// The specs of a text file with one a line, without repeats. `#` starts a comment. Bad lines make
/// one `invalid_spec` error, in which each starts with "FILE:LINE:". The targets that a cache
/// folder's manifest notes are not returned: `Runtime::rebuild` follows those. A template's
/// paths are relative to the file's folder.
BLOCKJIT_API std::vector<Spec> read_manifest(const std::filesystem::path& path);

struct PrewarmOptions {
  /// This machine need have none of them. By default, its CPU's.
  std::vector<Target> targets{};
  /// The variants to compile at once. By default, as many as a call has threads.
  std::optional<int> jobs{};
  /// Whether failures are reported. Otherwise the first is thrown, once the rest are built.
  bool keep_going = false;
  /// Called on the calling thread, with counts of variants. To stop, throw from it.
  std::function<void(std::int64_t done, std::int64_t total)> progress{};
};

struct PrewarmReport {
  /// These two count variants.
  std::int64_t compiled = 0;
  std::int64_t cached = 0;
  /// A message for each spec and target that is not whole.
  std::vector<std::string> failures{};
  /// The oldest CUDA whose driver loads it all, such as 12040 for 12.4. 0 with no GPU target.
  int oldest_driver = 0;
};

}  // namespace blockjit
