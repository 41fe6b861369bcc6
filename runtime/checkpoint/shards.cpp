#include "runtime/checkpoint/shards.hpp"

#include <algorithm>
#include <array>
#include <set>

#include "codegen/fail.hpp"
#include "codegen/sizes.hpp"
#include "codegen/text.hpp"
#include "runtime/checkpoint/index.hpp"
#include "runtime/checkpoint/named_file.hpp"
#include "runtime/checkpoint/safetensors_header.hpp"
#include "runtime/checkpoint/widen.hpp"

namespace blockjit::checkpoint {
namespace {

namespace fs = std::filesystem;

constexpr ErrorCode kCode = ErrorCode::bad_file;
constexpr const char* kSingleName = "model.safetensors";

/// Hidden files are passed over: macOS leaves a "._" twin of each file on some disks.
std::set<std::string> names_in(const fs::path& folder) try {
  std::set<std::string> names;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const std::string name = entry.path().filename().string();
    if (!name.starts_with('.')) names.insert(name);
  }
  return names;
} catch (const fs::filesystem_error& error) {
  fail(kCode, "cannot read {}: {}", folder.string(), error.code().message());
}

/// The usual name if it is there, or else all that end as it does, after its "model".
std::vector<std::string> names_like(const std::set<std::string>& names, std::string_view usual) {
  if (names.contains(std::string(usual))) return {std::string(usual)};
  std::vector<std::string> found;
  std::ranges::copy_if(names, std::back_inserter(found), [&](const std::string& name) {
    return name.ends_with(usual.substr(usual.find('.')));
  });
  return found;
}

/// With no index, only names such as "model-00001-of-00003.safetensors" show which files are the
/// shards, and that one is lost.
std::vector<std::string> numbered_or_all(const fs::path& folder, std::vector<std::string> names) {
  for (const std::string& name : names) {
    const std::size_t at = name.rfind("-of-");
    if (at == std::string::npos) continue;
    const std::string ending = name.substr(at);
    const auto count = parse_integer(fs::path(ending).stem().string().substr(4));
    if (!count) continue;
    std::erase_if(names, [&](const std::string& other) { return !other.ends_with(ending); });
    if (std::ssize(names) >= *count) break;
    fail(kCode, "{} has no index, and only {} of the {} shards that the name {} counts",
         folder.string(), names.size(), *count, quote(names.front()));
  }
  return names;
}

bool is_folder(const fs::path& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

}  // namespace

std::int64_t StoredTensor::elements() const {
  if (std::ranges::count(header.shape, 0) != 0) return 0;
  std::int64_t count = 1;
  for (const std::int64_t extent : header.shape) count *= extent;
  return count;
}

std::string StoredTensor::where() const {
  return fmt::format("{} in {}", quote(name), shard.path.string());
}

float StoredTensor::scalar(std::int64_t index) const {
  const DType type = dtype_named(header.dtype).value_or(f32);
  std::array<std::byte, sizeof(float)> bytes{};
  NamedFile::to_read(shard.path)
      .read(header.offset + (elements() == 1 ? 0 : index) * byte_size(type),
            std::span(bytes).first(byte_size(type)));
  float value = 0;
  widen(type, bytes.data(), {&value, 1});
  return value;
}

Shards::Shards(const fs::path& path)
    : is_one_file(!is_folder(path)), folder(is_one_file ? path.parent_path() : path) {
  if (is_one_file) {
    add(path.filename().string());
    return;
  }
  const std::set<std::string> names = names_in(folder);
  if (names.contains(kJournalName)) {
    fail(kCode, "{} is a conversion that has not finished. Run its command again", path.string());
  }
  const std::vector<std::string> indexes = names_like(names, kIndexName);
  if (indexes.size() > 1) {
    fail(kCode, "{} has the indexes {} and {}, and no {}", path.string(), quote(indexes[0]),
         quote(indexes[1]), kIndexName);
  }
  if (!indexes.empty()) {
    index_name = indexes.front();
    add_indexed();
    return;
  }
  const std::vector<std::string> shards = names_like(names, kSingleName);
  if (shards.empty()) fail(kCode, "{} has no .safetensors file", path.string());
  for (const std::string& name : numbered_or_all(folder, shards)) add(name);
}

const StoredTensor* Shards::find(std::string_view name) const {
  const auto found = tensors.find(name);
  return found == tensors.end() ? nullptr : &found->second;
}

void Shards::add(const std::string& name) {
  const Shard& shard = files.emplace_back(
      Shard{.name = name, .path = folder / name, .file = SafetensorsFile(folder / name)});
  for (const auto& [tensor, header] : shard.file.tensors()) {
    const auto [first, is_new] = tensors.emplace(tensor, StoredTensor{tensor, shard, header});
    if (!is_new) fail(kCode, "{} is also in {}", first->second.where(), shard.path.string());
  }
}

void Shards::add_indexed() {
  const WeightMap index = read_index(folder / index_name);
  std::set<std::string> names;
  for (const auto& [tensor, shard] : index) names.insert(shard);
  for (const std::string& name : names) add(name);
  for (const auto& [tensor, shard] : index) {
    if (find(tensor) != nullptr) continue;
    fail(kCode, "{} puts {} in {}, but no shard has it", (folder / index_name).string(),
         quote(tensor), quote(shard));
  }
}

}  // namespace blockjit::checkpoint
