#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <blockjit/spec.hpp>
#include <blockjit/target.hpp>

#include "codegen/cpu_stage.hpp"

namespace blockjit {

/// Who made the device. It changes which variant is fastest, never which are correct.
enum class Vendor { amd, other };
inline constexpr std::array kVendors{Vendor::amd, Vendor::other};

/// How a call's weights lie in memory. A variant has a list of stages for each.
enum class Placement { packed, in_place, strided };
inline constexpr std::size_t kPlacements = 3;

/// The output of a generator. It embeds no address.
struct Binary {
  struct Symbol {
    std::string name;
    std::uint64_t offset = 0;
    std::uint64_t size = 0;
  };
  std::string compiler;
  std::vector<Symbol> symbols;
  std::string code;

  [[nodiscard]] const Symbol* find(std::string_view name) const {
    const auto found = std::ranges::find(symbols, name, &Symbol::name);
    return found == symbols.end() ? nullptr : &*found;
  }
};

struct Backend;

/// One way to compute a spec, right for every M. It is the unit of compiling and of caching.
struct Variant {
  std::string name;
  std::string description;
  const Backend* backend = nullptr;
  std::array<std::vector<CpuStage>, kPlacements> stages;

  /// A call runs its stages once for each run of this many rows, which bounds its scratch.
  std::int64_t rows_per_pass = 1;
  std::int64_t scratch_row_multiple = 1;
  std::int64_t scratch_bytes_per_row = 0;

  [[nodiscard]] std::int64_t scratch_bytes(std::int64_t m) const {
    return round_up(std::min(m, rows_per_pass), scratch_row_multiple) * scratch_bytes_per_row;
  }
};

/// The variant that serves a range of M.
struct Bucket {
  MRange m;
  std::size_t variant = 0;
};

struct Plan {
  std::vector<Variant> variants;  ///< Every candidate, chosen or not.
  std::vector<Bucket> buckets;    ///< In order of M.
};

/// A planner and its generator. Both are pure functions: no device, no disk, no threads.
struct Backend {
  std::string_view name;
  /// The library that makes the code, and its version.
  std::string (*compiler)();
  /// Why this back end cannot serve the request, or an empty string if it can.
  std::string (*refusal)(const Spec&, Target);
  /// Buckets for every M, whatever the spec's own range and pinned variant.
  Plan (*plan)(const Spec&, Target, Vendor);
  Binary (*generate)(const Spec&, Target, std::string_view variant);
};

/// In order of preference.
std::vector<const Backend*> backends();

/// The plan of the first back end that serves the spec. Its buckets cover just the spec's range of
/// M, and honour a pinned variant.
Plan make_plan(const Spec& spec, Target target, Vendor vendor);

/// All that a variant's binary depends on, besides the generator. It holds no range of M.
std::string config_text(const Spec& spec, Target target, const Variant& variant);

/// A hash of the generator's sources, taken when the library is built.
std::string_view generator_hash();

}  // namespace blockjit
