#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include <blockjit/export.hpp>

/// \file
/// Lists and trims a cache folder, such as `Runtime::cache_dir()`. Each call is safe while any
/// number of processes use the folder. A folder that does not exist counts as empty.

namespace blockjit {

/// One compiled variant in a cache folder.
struct CacheEntry {
  enum class State {
    good,
    stale,  ///< Whole, but made by another version of the library.
    damaged,
  };

  std::filesystem::path path;
  State state = State::good;
  /// Why the entry is stale or damaged.
  std::string problem{};
  /// The text of the spec, with its variant and its target. It is empty if the entry is unreadable.
  std::string config{};
  /// The compiler that made the entry. It is empty if the entry is unreadable.
  std::string compiler{};
  std::int64_t bytes = 0;
  std::chrono::system_clock::time_point last_used{};
};

/// What `prune_cache` or `clear_cache` did.
struct CacheRemoval {
  /// The number of entries that were removed.
  std::int64_t entries = 0;
  /// The size of those entries.
  std::int64_t bytes = 0;
  /// The size of the entries that remain.
  std::int64_t bytes_left = 0;
};

/// Reads and verifies every entry. The least recently used come first.
BLOCKJIT_API std::vector<CacheEntry> list_cache(const std::filesystem::path& folder);

/// Removes the stale and damaged entries. With `max_size`, it then removes the least recently used
/// until at most that many bytes remain. Tuning results, manifests and all other files stay.
BLOCKJIT_API CacheRemoval prune_cache(const std::filesystem::path& folder,
                                      std::optional<std::int64_t> max_size = {});

/// Removes every entry, and nothing else.
BLOCKJIT_API CacheRemoval clear_cache(const std::filesystem::path& folder);

}  // namespace blockjit
