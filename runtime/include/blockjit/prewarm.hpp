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

/// Reads a manifest, which is a text file with one spec on each line, and drops any repeats. `#`
/// starts a comment, and a template's paths are relative to the manifest's folder.
///
/// Bad lines are reported together in one `invalid_spec` error, each after "FILE:LINE:". A cache
/// folder's own manifest also notes each spec's target. This leaves those out, while
/// `Runtime::rebuild` follows them.
BLOCKJIT_API std::vector<Spec> read_manifest(const std::filesystem::path& path);

/// The options of `Runtime::prewarm` and `Runtime::rebuild`.
struct PrewarmOptions {
  /// The targets to compile for, which this machine need not support. By default, its CPU's target.
  std::vector<Target> targets{};
  /// How many variants to compile at once. By default, as many as a call has threads.
  std::optional<int> jobs{};
  /// Whether to return failures in the report. If not, the first failure is thrown, after
  /// everything else has been compiled.
  bool keep_going = false;
  /// Called on the calling thread, with the numbers of variants done and in all. To stop, throw
  /// from it.
  std::function<void(std::int64_t done, std::int64_t total)> progress{};
};

/// What `Runtime::prewarm` or `Runtime::rebuild` did.
struct PrewarmReport {
  /// The number of variants that were compiled.
  std::int64_t compiled = 0;
  /// The number of variants that were already in a cache.
  std::int64_t cached = 0;
  /// With `keep_going`, a message for each pair of a spec and a target that failed.
  std::vector<std::string> failures{};
  /// The oldest CUDA version whose driver can load all the kernels, such as 12040 for 12.4. It is 0
  /// if no target is a GPU.
  int oldest_driver = 0;
};

}  // namespace blockjit
