#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include <blockjit/export.hpp>

/// Upkeep of a cache folder, such as `Runtime::cache_dir()`. Each call is safe while any number of
/// processes use the folder. A folder that does not exist is empty.
namespace blockjit {

struct CacheEntry {
  enum class State {
    good,
    stale,  ///< Whole, but made by another version of the library.
    damaged,
  };

  std::filesystem::path path;
  State state = State::good;
  std::string problem{};  ///< Why it is not good.
  /// The spec with its variant, then the target. This and the compiler are empty if unreadable.
  std::string config{};
  std::string compiler{};
  std::int64_t bytes = 0;
  std::chrono::system_clock::time_point last_used{};
};

struct CacheRemoval {
  std::int64_t entries = 0;
  std::int64_t bytes = 0;
  std::int64_t bytes_left = 0;
};

/// Reads and verifies every entry. The least recently used come first.
BLOCKJIT_API std::vector<CacheEntry> list_cache(const std::filesystem::path& folder);

/// Removes the entries that are not good, and then the least recently used until `max_size` bytes
/// remain. Tuning results, manifests and all other files stay.
BLOCKJIT_API CacheRemoval prune_cache(const std::filesystem::path& folder,
                                      std::optional<std::int64_t> max_size = {});

/// Removes every entry, and nothing else.
BLOCKJIT_API CacheRemoval clear_cache(const std::filesystem::path& folder);

}  // namespace blockjit
