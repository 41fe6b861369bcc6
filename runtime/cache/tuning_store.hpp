#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include <blockjit/device.hpp>

#include "runtime/base/log.hpp"
#include "runtime/base/settings.hpp"
#include "runtime/cache/cache_folder.hpp"

/// Tuning results, in a cache folder as tuning/SPEC/MACHINE-mFIRST-LAST-WEIGHTS.json:
///
///     {"version": 2, "spec": "gemm n=...", "target": "avx2", "device": "AMD EPYC ...",
///      "threads": 2, "m": [5, 8], "weights": "packed", "variant": "shift-64x24", "speedup": 1.12}
///
/// WEIGHTS is "packed" or "in_place". A result that holds for any call, as a GPU's does, has
/// version 1, which lacks that key and that part of the name.
///
/// SPEC is the XXH3-64 of the spec, which has no `m`, a newline and the target. MACHINE is that of
/// the device, a newline and the threads. Each is 16 hex digits. With a file for each result,
/// writers need no lock, folders merge by copying, and damage costs one result. A later
/// version must name its files otherwise, so that this one cannot replace them.
namespace blockjit {

/// What a result holds for.
struct Machine {
  std::string device;  ///< The model's name.
  int threads = 0;     ///< 0 for a GPU.

  static Machine of(Device device, const Settings& settings);

  friend bool operator==(const Machine&, const Machine&) = default;
};

/// The calls that a result holds for, by how their weights lie in memory.
enum class Placement { any, packed, in_place };
std::string_view name_of(Placement placement);

struct Winner {
  Machine machine;
  MRange m;
  std::string variant;
  double speedup = 0;
  Placement placement = Placement::any;

  [[nodiscard]] bool serves(Placement call) const {
    return placement == Placement::any || placement == call;
  }
};

/// The ranges of M that are tuned apart, in order.
std::vector<MRange> tuning_ranges(Device device = Device::cpu());

/// Every machine's, with each after those that it overrides: in the order of the folders, and in
/// each those for any placement first, and then the widest first. A file that cannot be used is
/// logged and skipped.
std::vector<Winner> read_winners(std::span<const CacheFolder> folders, const Spec& spec,
                                 Target target, const Log& log);

/// Where a winner applies in a plan, which gains its variant if need be. Nowhere if the spec pins a
/// variant, or the chip has none of that name.
std::optional<Bucket> bucket_of(const Winner& winner, Plan& plan, const Spec& spec, Target target,
                                Chip chip);

/// Replaces the machine's results for its placement that lie within its range. With an empty
/// `variant`, it only removes them. Throws `system`.
void store_winner(const CacheFolder& folder, const Spec& spec, Target target, const Winner& winner);

}  // namespace blockjit
