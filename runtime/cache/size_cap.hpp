#pragma once

#include <cstdint>
#include <optional>

#include <blockjit/cache.hpp>

#include "runtime/cache/cache_folder.hpp"

/// Keeps a folder's entries under a size. So that a write need not scan, the writers share a tally:
/// the file `.blockjit-size`, which holds the entries' bytes and the time of the last scan. Only a
/// folder that has had a cap has one, and it can be deleted at any time.
namespace blockjit {

/// Counts an entry that was just written. Over the cap, it evicts down to 80% of it, or to the
/// newest entry if that fits. Throws if it cannot.
void count_entry(const CacheFolder& folder, std::int64_t bytes, std::optional<std::int64_t> cap);

/// Removes what dead writers left, then the least recently used entries until `most` bytes remain.
CacheRemoval evict(const CacheFolder& folder, std::int64_t most);

}  // namespace blockjit
