#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include <blockjit/spec.hpp>
#include <blockjit/target.hpp>

#include "codegen/stage.hpp"
#include "codegen/tile_grid.hpp"
#include "templates/common/tile_lists.hpp"

namespace blockjit {

/// How chips that share a target differ. It changes which variants a plan lists and chooses, but no
/// binary: a folder that was prewarmed for the target has those of every chip.
struct Chip {
  bool is_amd = false;
  /// Whether it has dot products of bytes in the target's vectors, though the target lacks them:
  /// VNNI on x86-64, and `sdot` on AArch64.
  bool has_vnni = false;
  /// A GPU's SM count. 0 stands for the target's nominal one.
  int sms = 0;
};
/// The one whose plans list every variant.
inline constexpr Chip kFullestChip{.is_amd = true, .has_vnni = true};
inline constexpr std::array kChips{Chip{}, Chip{.is_amd = true}, Chip{.has_vnni = true},
                                   kFullestChip};

/// What in a call's arguments decides which stages it runs.
enum class RouteName {
  always,  ///< Nothing does.
  // How a GEMM's weights lie in memory. On a GPU, `always` takes those that are in place.
  packed,
  in_place,
  strided,  ///< In place, with gaps between the elements of a row.
  // Where the NVFP4 quantizer's global scale comes from.
  given,
  computed,
  // The kernels around a GPU's grouped GEMMs. Each has an argument block of its own.
  schedule,
  sort,
  gather,
  combine,
};
inline constexpr std::array kWeightRoutes{RouteName::packed, RouteName::in_place,
                                          RouteName::strided};

/// The stages that a call runs, one after another. Routes of one name give the same bits, and
/// differ only in how finely they cut the work into tasks.
struct Route {
  RouteName name = RouteName::always;
  std::vector<Stage> stages;
  bool needs_scratch = true;
  /// The size of a task, such as "16x8", for each route of a name but the coarsest.
  std::string split{};
  /// Its time on one thread, in percent of the coarsest's.
  int cost = 100;
  /// Whether several tasks share each output, and each takes a segment of K. Such a route serves
  /// only as many rows as one task has.
  bool splits_k = false;

  /// As `blockjit inspect` shows it.
  [[nodiscard]] std::string label() const;
};

/// The output of a generator. It embeds no address.
struct Binary {
  struct Symbol {
    std::string name;
    std::uint64_t offset = 0;  ///< In `code`.
    std::uint64_t size = 0;
  };
  std::string compiler;
  std::vector<Symbol> symbols;
  std::string code;
  /// The compiler's warnings. The cache does not keep them.
  std::string remarks{};

  [[nodiscard]] const Symbol* find(std::string_view name) const {
    const auto found = std::ranges::find(symbols, name, &Symbol::name);
    return found == symbols.end() ? nullptr : &*found;
  }
};

struct Backend;
namespace user {
struct Instance;
}

/// One way to compute a spec, right for every M. It is the unit of compiling and of caching.
struct Variant {
  std::string name;
  std::string description;
  const Backend* backend = nullptr;
  std::vector<Route> routes;  ///< Of one name, the coarsest comes first.
  /// False if some weights make it far slower on this chip than tuning's data does.
  bool is_tunable = true;
  /// On a GPU, the M for which some SM count may choose it. A prewarm builds it for those.
  std::optional<MRange> eligible_m{};
  /// For a GEMM on tensor cores, this gives its stages' tasks and its scratch.
  std::optional<TileGrid> tiles{};
  /// For a GPU's grouped GEMM that can split K, the most that it allows.
  common::SplitRule group_split{};
  /// For a user's template, its constants and what it declares.
  std::shared_ptr<const user::Instance> instance{};

  /// A call runs its stages once for each run of this many rows, which bounds its scratch.
  std::int64_t rows_per_pass = kMaxRows;
  std::int64_t scratch_row_multiple = 1;
  std::int64_t scratch_bytes_per_row = 0;
  std::int64_t fixed_scratch_bytes = 0;
  /// What a route that splits K needs, for any M.
  std::int64_t split_k_scratch_bytes = 0;

  /// For the routes that do not split K.
  [[nodiscard]] std::int64_t unsplit_scratch_bytes(std::int64_t m) const {
    const std::int64_t rows = round_up(std::min(m, rows_per_pass), scratch_row_multiple);
    return fixed_scratch_bytes + rows * scratch_bytes_per_row;
  }
  [[nodiscard]] std::int64_t scratch_bytes(std::int64_t m) const {
    if (tiles) return tiles->scratch_bytes(std::min(m, rows_per_pass));
    return std::max(unsplit_scratch_bytes(m), m == 0 ? 0 : split_k_scratch_bytes);
  }

  /// Of the routes with this name, the one that these threads should finish first.
  [[nodiscard]] const Route& route(RouteName wanted, std::int64_t m, int threads = 1,
                                   bool may_split_k = true) const;
};

/// The variant that serves a range of M. For a GPU's grouped GEMM, M is the rows of one group.
struct Bucket {
  MRange m;
  std::size_t variant = 0;
  std::string reason{};  ///< Why the planner chose it, if it says.
};

/// Its `min` is past its `max` if they share nothing.
constexpr MRange overlap(const MRange& first, const MRange& second) {
  return {std::max(first.min, second.min), std::min(first.max, second.max)};
}

struct Plan {
  std::vector<Variant> variants;  ///< Every candidate, chosen or not.
  std::vector<Bucket> buckets;    ///< In order of M.
  /// The variant that takes over, for any M, when a call's views are not aligned.
  std::optional<std::size_t> unaligned;
  /// For a composite spec, the specs whose plans it also needs. Its only variant is its epilogue.
  std::vector<Spec> parts{};

  /// Those that a call could pick.
  [[nodiscard]] std::set<std::size_t> used_variants() const;
  /// Gives a part of its range of M to another variant.
  void assign(const Bucket& bucket);
};

/// The compilers that are opened at run time.
struct Toolchain {
  std::filesystem::path nvrtc;  ///< Empty to search for one.
  /// A search prefers an NVRTC whose code a driver for this CUDA can load, such as 12040. 0 for
  /// any.
  int driver = 0;
  std::filesystem::path clang{};  ///< Empty to search for one.
};

/// What a binary's `code` holds.
enum class CodeForm {
  image,   ///< Machine code that runs wherever it is copied to.
  object,  ///< An ELF object, with all its symbols in one section.
  module,  ///< A cubin or PTX. Its symbols have only names.
};

/// A planner and its generator. Both are pure functions: no device, no cache, no threads.
struct Backend {
  std::string_view name;
  CodeForm form;
  /// The library that makes the code, and its version.
  std::string (*compiler)(const Toolchain&);
  bool (*serves)(const Spec&, Target);
  /// Buckets for every M, whatever the spec's own range and pinned variant. That variant may be one
  /// which is listed only when it is pinned.
  Plan (*plan)(const Spec&, Target, Chip);
  Binary (*generate)(const Spec&, Target, std::string_view variant, const Toolchain&);
  /// What `generate` compiles. Null for a back end that emits machine code directly.
  std::string (*source)(const Spec&, Target, std::string_view variant);
};

/// In order of preference.
std::vector<const Backend*> backends();

/// The variants of every back end that serves the spec, and the buckets of the first. They cover
/// just the spec's range of M, and honour a pinned variant.
Plan make_plan(const Spec& spec, Target target, Chip chip);

/// Where a plan has the variant of this name. One that only a pin lists is added to it.
std::optional<std::size_t> find_variant(Plan& plan, const Spec& spec, Target target, Chip chip,
                                        const std::string& name);

/// The names that the spec's `variant` may have.
std::vector<std::string> variant_names(const Spec& spec, Target target, Chip chip);

/// All that a variant's binary depends on, besides the generator. It holds no range of M.
std::string config_text(const Spec& spec, Target target, const Variant& variant);

/// A hash of the generator's sources and its templates, taken when the library is built. Nothing of
/// the building host enters it: a target's name says which architecture its code is for.
std::string_view generator_hash();

}  // namespace blockjit
