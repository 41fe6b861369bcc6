#pragma once

#include <array>
#include <atomic>
#include <functional>
#include <mutex>
#include <optional>
#include <set>
#include <vector>

#include <blockjit/runtime.hpp>

#include "runtime/cache/cache_folder.hpp"
#include "runtime/cache/memory_cache.hpp"
#include "runtime/log.hpp"
#include "runtime/settings.hpp"

namespace blockjit {

/// Finds a variant's binary on disk, or compiles and stores it. Safe on many threads.
class BinaryCache {
 public:
  BinaryCache(const Settings& settings, const Log& log);

  /// Takes a binary into use, or throws an `Error` if it cannot.
  using Load = std::function<void(const Binary&)>;

  /// Gives `load` a binary that it accepts. No fault of a folder or of an entry makes this fail,
  /// unless compiling is switched off.
  void get(const Spec& spec, Target target, const Variant& variant, const Toolchain& toolchain,
           const Load& load);

  /// Puts the binary in the writable folder, or throws. Returns whether it had to compile.
  bool prewarm(const Spec& spec, Target target, const Variant& variant);

  [[nodiscard]] CacheCounts counts() const { return {.compiled = compiled_, .cached = cached_}; }

 private:
  struct Request;
  struct Prewarmed {
    std::mutex mutex;
    std::set<std::string> keys;
  };

  bool find(const CacheFolder& folder, Request& request, const Load& load) const;
  [[nodiscard]] Entry compile(const Request& request, const Toolchain& toolchain) const;
  bool store(const Entry& entry);

  const Log& log_;
  bool jit_;
  Toolchain toolchain_;
  std::vector<CacheFolder> searched_;
  std::optional<CacheFolder> writable_;
  MemoryCache unwritten_;
  std::array<Prewarmed, 64> prewarmed_;  ///< By the hash of the key.
  std::atomic_flag warned_of_write_;
  std::atomic<std::int64_t> compiled_ = 0;
  std::atomic<std::int64_t> cached_ = 0;
};

}  // namespace blockjit
