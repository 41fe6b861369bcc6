#include <fmt/chrono.h>
#include <fmt/ranges.h>

#include <array>

#include <blockjit/cache.hpp>

#include "runtime/base/settings.hpp"
#include "runtime/cache/cache_folder.hpp"
#include "tools/cli/commands.hpp"
#include "tools/cli/json.hpp"
#include "tools/cli/shown.hpp"

namespace blockjit::cli {
namespace {

using State = CacheEntry::State;

Json json_of(const CacheEntry& entry) {
  constexpr std::array kStates{"good", "stale", "damaged"};
  const std::time_t used = std::chrono::system_clock::to_time_t(entry.last_used);
  Json row{{"file", entry.path.filename().string()},
           {"folder", entry.path.parent_path().string()},
           {"state", kStates.at(static_cast<std::size_t>(entry.state))},
           {"config", entry.config},
           {"compiler", entry.compiler},
           {"bytes", entry.bytes},
           {"last_used", fmt::format("{:%FT%TZ}", fmt::gmtime(used))}};
  if (!entry.problem.empty()) row["problem"] = entry.problem;
  return row;
}

int report(const Arguments& arguments, const CacheRemoval& removal) {
  if (arguments.json) {
    print_json({{"removed", removal.entries},
                {"bytes", removal.bytes},
                {"bytes_left", removal.bytes_left}});
  } else {
    fmt::print("{} removed, {} freed, {} left\n", counted(removal.entries, "entry", "entries"),
               size_text(removal.bytes), size_text(removal.bytes_left));
  }
  return 0;
}

/// The one that is named, or else all that a program would load from.
std::vector<std::filesystem::path> folders_to_verify(const Arguments& arguments) {
  const Settings settings(arguments.runtime);
  std::vector<std::filesystem::path> folders;
  if (!arguments.runtime.cache_dir) folders = settings.cache_path;
  const bool is_new = std::ranges::count(folders, settings.cache_dir) == 0;
  if (folders.empty() || (is_new && !settings.cache_dir.empty()))
    folders.push_back(settings.cache_dir);
  return folders;
}

}  // namespace

int cache_list(const Arguments& arguments) {
  const std::filesystem::path folder = Settings(arguments.runtime).cache_dir;
  Json rows = Json::array();
  std::int64_t bytes = 0;
  for (const CacheEntry& entry : list_cache(folder)) {
    const Json row = rows.emplace_back(json_of(entry));
    bytes += entry.bytes;
    if (arguments.json) continue;
    fmt::print("{}  {:>9}  {}  {:<7}  {}\n", text(row["file"]), size_text(entry.bytes),
               text(row["last_used"]), text(row["state"]),
               printable(entry.config.empty() ? entry.problem : entry.config));
  }
  if (arguments.json) {
    print_json(rows);
  } else {
    fmt::print("{}, {}, in {}\n", counted(std::ssize(rows), "entry", "entries"), size_text(bytes),
               folder.string());
  }
  return 0;
}

int cache_verify(const Arguments& arguments) {
  std::vector<CacheEntry> entries;
  std::vector<std::string> folders;
  bool is_trusted = true;
  for (const std::filesystem::path& folder : folders_to_verify(arguments)) {
    std::ranges::move(list_cache(folder), std::back_inserter(entries));
    folders.push_back(folder.string());
    if (!exists(folder)) fmt::print(stderr, "blockjit: {} does not exist\n", folder.string());
    if (const std::string distrust = CacheFolder(folder).distrust(); !distrust.empty()) {
      fmt::print(stderr, "blockjit: {} is {}, so nothing is loaded from it\n", folder.string(),
                 distrust);
      is_trusted = false;
    }
  }
  const auto count = [&](State state) {
    return std::ranges::count(entries, state, &CacheEntry::state);
  };
  Json problems = Json::array();
  for (const CacheEntry& entry : entries) {
    if (entry.state == State::good) continue;
    const Json row = problems.emplace_back(json_of(entry));
    if (!arguments.json)
      fmt::print("{} is {}: {}\n", entry.path.string(), text(row["state"]), entry.problem);
  }
  if (arguments.json) {
    print_json({{"good", count(State::good)},
                {"stale", count(State::stale)},
                {"damaged", count(State::damaged)},
                {"problems", problems}});
  } else {
    fmt::print("{} good, {} stale, {} damaged, in {}\n", count(State::good), count(State::stale),
               count(State::damaged), fmt::join(folders, " and "));
  }
  return count(State::damaged) == 0 && is_trusted ? 0 : kFailure;
}

int cache_prune(const Arguments& arguments) {
  const Settings settings(arguments.runtime);
  return report(arguments,
                prune_cache(settings.cache_dir,
                            arguments.max_size ? arguments.max_size : settings.cache_max_size));
}

int cache_clear(const Arguments& arguments) {
  return report(arguments, clear_cache(Settings(arguments.runtime).cache_dir));
}

}  // namespace blockjit::cli
