#pragma once

#include <array>
#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "runtime/cache/binary_cache.hpp"
#include "runtime/cache/tuning_store.hpp"
#include "runtime/call/kernel_state.hpp"

namespace blockjit {

/// Takes a spec's variants from the cache to a device. Safe on many threads.
class Loader {
 public:
  Loader(const Settings& settings, const Log& log, BinaryCache& binaries)
      : settings_(settings), log_(log), binaries_(binaries) {}

  /// While one lives, its thread's requests stay out of BLOCKJIT_RECORD. The variants that we pin
  /// to try them are not the program's, and other targets lack them.
  class Unrecorded {
   public:
    Unrecorded() { ++living; }
    Unrecorded(const Unrecorded&) = delete;
    Unrecorded& operator=(const Unrecorded&) = delete;
    ~Unrecorded() { --living; }

    static inline thread_local int living = 0;
  };

  /// With every variant loaded that a call could pick.
  Kernel::State load(const Spec& spec, Device device, Target target) {
    return load_part(spec, spec, device, target);
  }

 private:
  using Loaded = std::shared_ptr<const LoadedVariant>;

  /// `whole` is what the program asked for: `spec` itself, or a composite.
  Kernel::State load_part(const Spec& spec, const Spec& whole, Device device, Target target);
  void record(const Spec& spec);
  /// Puts each of this machine's winners that loads in the plan for its placement, or in both, and
  /// returns their code.
  std::vector<Loaded> adopt_winners(const Spec& spec, Device device, Target target, Plan& plan,
                                    Plan& in_place);
  Loaded load(const Spec& spec, const Spec& whole, Device device, Target target,
              const Variant& variant);

  /// Loaded variants, by their config and device. Handles that differ only in M share them.
  struct Shelf {
    std::mutex mutex;
    std::map<std::string, std::weak_ptr<const LoadedVariant>> loaded;
    std::size_t next_sweep = 0;
    /// A captured graph uses a module without holding its handle.
    std::vector<Loaded> modules;
  };

  const Settings& settings_;
  const Log& log_;
  BinaryCache& binaries_;
  std::atomic_flag warned_of_record_;
  std::array<Shelf, 256> shelves_;  ///< Enough that one compile seldom waits for another.
};

}  // namespace blockjit
