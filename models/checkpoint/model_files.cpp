#include "models/checkpoint/model_files.hpp"

#include <algorithm>
#include <map>
#include <optional>
#include <set>

#include "codegen/fail.hpp"
#include "codegen/text.hpp"

namespace blockjit::checkpoint {
namespace {

namespace fs = std::filesystem;
using Names = std::vector<std::string>;

constexpr ErrorCode kCode = ErrorCode::bad_file;
constexpr const char* kSingleName = "model.safetensors";
constexpr std::string_view kFileEnding = ".safetensors";
constexpr std::string_view kIndexEnding = ".safetensors.index.json";

bool is_folder(const fs::path& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

/// Hidden files are passed over: macOS leaves a "._" twin of each file on some disks.
std::set<std::string> names_in(const fs::path& folder, std::error_code& error) {
  std::set<std::string> names;
  for (fs::directory_iterator entry(folder.empty() ? "." : folder, error), end;
       !error && entry != end; entry.increment(error)) {
    const std::string name = entry->path().filename().string();
    if (!name.starts_with('.')) names.insert(name);
  }
  return names;
}

Names ending_in(const std::set<std::string>& names, std::string_view ending) {
  Names found;
  std::ranges::copy_if(names, std::back_inserter(found),
                       [&](const std::string& name) { return name.ends_with(ending); });
  return found;
}

/// What a name such as "model-00001-of-00003.safetensors" shares with the others of its set.
struct ShardSet {
  std::string prefix;
  std::int64_t count = 0;

  friend auto operator<=>(const ShardSet&, const ShardSet&) = default;
};

std::optional<ShardSet> set_of(const std::string& name) {
  constexpr std::string_view kOf = "-of-";
  const std::string stem = fs::path(name).stem().string();
  const std::size_t at = stem.rfind(kOf);
  if (at == std::string::npos) return std::nullopt;
  const auto count = parse_integer(stem.substr(at + kOf.size()));
  if (!count) return std::nullopt;
  const std::string numbered = stem.substr(0, at);
  return ShardSet{numbered.substr(0, numbered.find_last_not_of("0123456789") + 1), *count};
}

/// With no index, only numbered names show which files are the shards, and that one is lost.
Names numbered_or_all(const fs::path& folder, const Names& names) {
  std::map<ShardSet, Names> sets;
  for (const std::string& name : names) {
    if (const auto set = set_of(name)) sets[*set].push_back(name);
  }
  if (sets.empty()) return names;
  const auto& [set, shards] = *sets.begin();
  if (sets.size() > 1) {
    fail(kCode, "{} has no index, and shards of two saves: {} and {}", folder.string(),
         quote(shards.front()), quote(sets.rbegin()->second.front()));
  }
  if (std::ssize(shards) < set.count) {
    fail(kCode, "{} has no index, and only {} of the {} shards that the name {} counts",
         folder.string(), shards.size(), set.count, quote(shards.front()));
  }
  return shards;
}

/// The file or the index that holds the model, or an empty string if no name says.
std::string entry_point(const fs::path& folder, const std::set<std::string>& names,
                        const Config& config) {
  if (std::string named = config.text("transformers_weights"); !named.empty()) {
    if (stays_in_folder(named) && (named.ends_with(kFileEnding) || named.ends_with(kIndexEnding))) {
      return fs::path(named).lexically_normal().string();
    }
    fail(kCode, "{} has transformers_weights {}, which is no safetensors file in its folder",
         config.path(), quote(named));
  }
  for (const char* usual : {kSingleName, kIndexName}) {
    if (names.contains(usual)) return usual;
  }
  const Names indexes = ending_in(names, kIndexEnding);
  if (indexes.size() > 1) {
    fail(kCode, "{} has the indexes {} and {}, and no {}", folder.string(), quote(indexes[0]),
         quote(indexes[1]), kIndexName);
  }
  return indexes.empty() ? "" : indexes.front();
}

Names shards_in(const Index& index) {
  std::set<std::string> shards;
  for (const auto& [tensor, shard] : index.shards) shards.insert(shard);
  return {shards.begin(), shards.end()};
}

/// A broken index may be another model's, so it does not stop a file that was named by itself.
Index index_that_lists(const fs::path& folder, const std::string& file) {
  std::error_code unlisted;
  for (const std::string& name : ending_in(names_in(folder, unlisted), kIndexEnding)) {
    try {
      Index index = Index::read(folder / name);
      if (std::ranges::count(shards_in(index), file) != 0) return index;
    } catch (const Error&) {
      continue;
    }
  }
  return {};
}

}  // namespace

fs::path folder_of(const fs::path& path) { return is_folder(path) ? path : path.parent_path(); }

ModelFiles::ModelFiles(const fs::path& path, const Config& config)
    : is_one_file(!is_folder(path)), folder(folder_of(path)) {
  if (is_one_file) {
    names = {path.filename().string()};
    index = index_that_lists(folder, names.front());
    is_partial =
        shards_in(index).size() > 1 || set_of(names.front()).value_or(ShardSet{}).count > 1;
    return;
  }
  std::error_code error;
  const std::set<std::string> present = names_in(folder, error);
  if (error) fail(kCode, "cannot read {}: {}", folder.string(), error.message());
  if (present.contains(kJournalName)) {
    fail(kCode, "{} is a conversion that has not finished. Run its command again", path.string());
  }
  const std::string entry = entry_point(folder, present, config);
  if (entry.ends_with(kIndexEnding)) {
    index_name = entry;
    index = Index::read(folder / entry);
    names = shards_in(index);
  } else {
    names = entry.empty() ? numbered_or_all(folder, ending_in(present, kFileEnding)) : Names{entry};
  }
  if (names.empty()) fail(kCode, "{} has no .safetensors file", path.string());
  if (!entry.ends_with(kFileEnding)) return;
  index = index_that_lists(folder, entry);
  is_partial = shards_in(index).size() > 1;
}

}  // namespace blockjit::checkpoint
