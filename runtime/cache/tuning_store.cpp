#include "runtime/cache/tuning_store.hpp"

#include <fcntl.h>
#include <xxhash.h>

#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "codegen/any_spec.hpp"
#include "codegen/fail.hpp"
#include "runtime/cpu/host.hpp"
#include "runtime/cpu/openmp_executor.hpp"
#include "runtime/cuda/gpu.hpp"

namespace blockjit {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::ordered_json;

constexpr std::size_t kLargestFile = 16384;

template <typename Second>
std::string hash_of(std::string_view first, const Second& second) {
  const std::string text = fmt::format("{}\n{}", first, second);
  return fmt::format("{:016x}", XXH3_64bits(text.data(), text.size()));
}

std::string shape_text(const Spec& spec) {
  return identity_of(with_one_group(with_choice(spec, {}, "")));
}

fs::path folder_for(const CacheFolder& folder, const std::string& shape, Target target) {
  return folder.path() / "tuning" / hash_of(shape, target.name());
}

std::set<fs::path> results_in(const fs::path& folder) {
  std::set<fs::path> files;
  std::error_code absent;
  for (fs::directory_iterator file(folder, absent), end; !absent && file != end;
       file.increment(absent)) {
    if (file->path().extension() == ".json") files.insert(file->path());
  }
  return files;
}

Winner read_winner(const fs::path& path, const std::string& shape, Target target) {
  const Json stored = Json::parse(File(path, O_RDONLY).read(kLargestFile));
  Placement placement = Placement::any;
  if (stored.at("version") == 2) {
    placement = stored.at("weights") == "packed" ? Placement::packed : Placement::in_place;
    if (stored["weights"] != name_of(placement))
      fail(ErrorCode::bad_file, "its weights are {}, not packed or in_place",
           stored["weights"].dump());
  } else if (stored["version"] != 1) {
    fail(ErrorCode::bad_file, "its version is {}, not 1 or 2", stored["version"].dump());
  }
  if (stored.at("spec") != shape || stored.at("target") != target.name()) {
    fail(ErrorCode::bad_file, "it is for another spec or target");
  }
  return {.machine = {.device = stored.at("device"), .threads = stored.at("threads")},
          .m = MRange(stored.at("m").at(0), stored.at("m").at(1)),
          .variant = stored.at("variant"),
          .speedup = stored.value("speedup", 0.0),
          .placement = placement};
}

/// The result at `path`, if `winner` takes its place for some calls.
std::optional<Winner> replaced_by(const Winner& winner, const fs::path& path,
                                  const std::string& shape, Target target) try {
  const Winner old = read_winner(path, shape, target);
  const bool is_replaced = old.machine == winner.machine && overlap(old.m, winner.m) == old.m &&
                           old.serves(winner.placement);
  return is_replaced ? std::optional(old) : std::nullopt;
} catch (const std::exception&) {
  return std::nullopt;
}

std::string file_name(const Winner& winner) {
  const bool is_for_any = winner.placement == Placement::any;
  return fmt::format("{}-m{}-{}{}{}.json", hash_of(winner.machine.device, winner.machine.threads),
                     winner.m.min, winner.m.max, is_for_any ? "" : "-",
                     is_for_any ? "" : name_of(winner.placement));
}

std::string file_text(const Winner& winner, const std::string& shape, Target target) {
  const bool is_for_any = winner.placement == Placement::any;
  Json stored{{"version", is_for_any ? 1 : 2},     {"spec", shape},
              {"target", target.name()},           {"device", winner.machine.device},
              {"threads", winner.machine.threads}, {"m", {winner.m.min, winner.m.max}}};
  if (!is_for_any) stored["weights"] = name_of(winner.placement);
  stored.update({{"variant", winner.variant}, {"speedup", winner.speedup}});
  return stored.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

}  // namespace

std::string_view name_of(Placement placement) {
  constexpr std::array<std::string_view, 3> kNames{"any", "packed", "in_place"};
  return kNames.at(static_cast<std::size_t>(placement));
}

Machine Machine::of(Device device, const Settings& settings) {
  if (device.is_cuda()) return {.device = cuda::find_gpu(device).name};
  return {.device = host_name(), .threads = OpenMpExecutor(settings.num_threads).threads()};
}

std::vector<MRange> tuning_ranges(Device device) {
  std::vector<MRange> ranges;
  for (const std::int64_t last : {1, 2, 3, 4, 5, 6, 8, 16, 32, 64, 128, 256, 512}) {
    ranges.emplace_back(ranges.empty() ? 1 : ranges.back().max + 1, last);
  }
  // A GPU's best tile goes on changing until M fills it several times over.
  if (device.is_cuda()) ranges.emplace_back(ranges.back().max + 1, 2048);
  ranges.emplace_back(ranges.back().max + 1, MRange{}.max);
  return ranges;
}

std::vector<Winner> read_winners(std::span<const CacheFolder> folders, const Spec& spec,
                                 Target target, const Log& log) {
  const std::string shape = shape_text(spec);
  std::vector<Winner> winners;
  for (const CacheFolder& folder : folders) {
    const std::set<fs::path> files = results_in(folder_for(folder, shape, target));
    if (files.empty() || !folder.distrust().empty()) continue;
    std::multimap<std::pair<bool, std::int64_t>, Winner> in_order;
    for (const fs::path& path : files) {
      try {
        const Winner winner = read_winner(path, shape, target);
        if (winner.m.min < 1 || winner.m.min > winner.m.max) continue;
        in_order.insert(
            {{winner.placement != Placement::any, winner.m.min - winner.m.max}, winner});
      } catch (const std::exception& error) {
        log.write(LogLevel::warn,
                  fmt::format("the tuning result {} is not used: {}", path.string(), error.what()));
      }
    }
    for (const auto& [place, winner] : in_order) winners.push_back(winner);
  }
  return winners;
}

std::optional<Bucket> bucket_of(const Winner& winner, Plan& plan, const Spec& spec, Target target,
                                Chip chip) {
  const MRange m = overlap(winner.m, {plan.buckets.front().m.min, m_of(spec).max});
  if (!variant_of(spec).empty() || winner.variant.empty() || m.min > m.max) return std::nullopt;
  const std::optional<std::size_t> found = find_variant(plan, spec, target, chip, winner.variant);
  if (!found) return std::nullopt;
  return Bucket{.m = m, .variant = *found};
}

void store_winner(const CacheFolder& folder, const Spec& spec, Target target,
                  const Winner& winner) {
  const std::string shape = shape_text(spec);
  const fs::path results = folder_for(folder, shape, target);
  const fs::path path = results / file_name(winner);
  const bool has_won = !winner.variant.empty();
  if (has_won) folder.write(path, file_text(winner, shape, target));
  for (const fs::path& old : results_in(results)) {
    std::optional<Winner> replaced = replaced_by(winner, old, shape, target);
    if ((has_won && old == path) || !replaced) continue;
    // A result that served both placements goes on serving the other one.
    if (replaced->placement != winner.placement) {
      replaced->placement =
          winner.placement == Placement::packed ? Placement::in_place : Placement::packed;
      const fs::path narrowed = results / file_name(*replaced);
      if (!exists(narrowed)) folder.write(narrowed, file_text(*replaced, shape, target));
    }
    std::error_code error;
    fs::remove(old, error);
    if (error) fail(ErrorCode::system, "cannot remove {}: {}", old.string(), error.message());
  }
}

}  // namespace blockjit
