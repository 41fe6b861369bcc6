#include <limits>

#include <blockjit/cache.hpp>

#include "codegen/fail.hpp"
#include "runtime/cache/size_cap.hpp"

namespace blockjit {
namespace {

using State = CacheEntry::State;

CacheFolder named(const std::filesystem::path& folder) {
  if (folder.empty()) {
    fail(ErrorCode::invalid_argument, "there is no cache folder; set BLOCKJIT_CACHE_DIR");
  }
  return CacheFolder(folder);
}

/// Nothing if it went after the scan.
std::optional<CacheEntry> examine(const CacheFolder& folder, const CacheFile& file) {
  CacheEntry examined{.path = file.path, .bytes = file.bytes, .last_used = file.last_used};
  try {
    const std::optional<Entry> entry = folder.peek(file.key);
    if (!entry) return std::nullopt;
    examined.config = entry->config;
    examined.compiler = entry->binary.compiler;
    if (cache_key(entry->config) != file.key) throw StaleEntry("another generator made it");
  } catch (const BadEntry& error) {
    examined.state =
        dynamic_cast<const StaleEntry*>(&error) != nullptr ? State::stale : State::damaged;
    examined.problem = error.what();
  }
  return examined;
}

/// The unwanted go first, so that no good entry is evicted to make room for one.
template <typename Unwanted>
CacheRemoval sweep(const CacheFolder& folder, std::int64_t most, const Unwanted& is_unwanted) {
  CacheRemoval first;
  for (const CacheFile& file : folder.files()) {
    if (!file.is_entry || !is_unwanted(file) || !folder.remove(file)) continue;
    ++first.entries;
    first.bytes += file.bytes;
  }
  CacheRemoval all = evict(folder, most);
  all.entries += first.entries;
  all.bytes += first.bytes;
  return all;
}

}  // namespace

std::vector<CacheEntry> list_cache(const std::filesystem::path& folder) {
  const CacheFolder cache = named(folder);
  std::vector<CacheEntry> entries;
  for (const CacheFile& file : cache.files()) {
    if (!file.is_entry) continue;
    if (auto entry = examine(cache, file)) entries.push_back(std::move(*entry));
  }
  return entries;
}

CacheRemoval prune_cache(const std::filesystem::path& folder,
                         std::optional<std::int64_t> max_size) {
  const std::int64_t most = max_size.value_or(std::numeric_limits<std::int64_t>::max());
  if (most < 0) fail(ErrorCode::invalid_argument, "prune: max_size is {}, which is negative", most);
  const CacheFolder cache = named(folder);
  return sweep(cache, most, [&](const CacheFile& file) {
    const std::optional<CacheEntry> entry = examine(cache, file);
    return entry && entry->state != State::good;
  });
}

CacheRemoval clear_cache(const std::filesystem::path& folder) {
  return sweep(named(folder), 0, [](const CacheFile& /*file*/) { return true; });
}

}  // namespace blockjit
