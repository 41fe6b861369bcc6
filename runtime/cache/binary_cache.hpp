#pragma once

#include <atomic>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include <blockjit/runtime.hpp>

#include "runtime/base/log.hpp"
#include "runtime/base/settings.hpp"
#include "runtime/cache/cache_folder.hpp"
#include "runtime/cache/memory_cache.hpp"

namespace blockjit {

/// Finds a variant's binary on disk, or compiles and stores it. Safe on many threads.
class BinaryCache {
 public:
  BinaryCache(const Settings& settings, const Log& log);

  /// Takes a binary into use, or throws an `Error` if it cannot.
  using Load = std::function<void(const Binary&)>;

  /// Gives `load` a binary that it accepts. No fault of a folder or of an entry makes this fail,
  /// unless compiling is switched off. The error then says to prewarm `whole`, which is the spec
  /// itself or the composite that it is a part of.
  void get(const Spec& spec, const Spec& whole, Target target, const Variant& variant,
           const Toolchain& toolchain, const Load& load);

  struct Prewarmed {
    bool compiled = false;
    int least_driver = 0;  ///< Such as 12040, or 0 for a CPU.
    std::filesystem::path file{};
  };
  /// Puts the binary in the writable folder, or throws. It leaves the cap to the caller.
  Prewarmed prewarm(const Spec& spec, Target target, const Variant& variant);

  /// In the order that they are searched, with the writable one last.
  [[nodiscard]] std::span<const CacheFolder> folders() const { return searched_; }
  /// Throws, naming the `job`, if there is none.
  [[nodiscard]] const CacheFolder& writable(std::string_view job) const;

  [[nodiscard]] CacheCounts counts() const { return {.compiled = compiled_, .cached = cached_}; }

 private:
  struct Request;

  bool find(const CacheFolder& folder, Request& request, const Load& load);
  [[nodiscard]] LockFile lock(const Request& request) const;
  [[nodiscard]] Entry compile(const Request& request, const Toolchain& toolchain);
  void write(const Entry& entry, std::optional<std::int64_t> cap) const;
  [[nodiscard]] bool can_serve_older(const Request& request, int driver);
  [[nodiscard]] std::string deployed_folder() const;
  bool store(const Entry& entry);

  const Settings& settings_;
  const Log& log_;
  std::vector<CacheFolder> searched_;
  const CacheFolder* writable_ = nullptr;
  MemoryCache unwritten_;
  std::atomic_flag warned_of_write_;
  std::atomic_flag warned_of_nvrtc_;
  std::atomic<std::int64_t> compiled_ = 0;
  std::atomic<std::int64_t> cached_ = 0;
};

}  // namespace blockjit
