#include "models/checkpoint/shards.hpp"

#include <algorithm>
#include <array>

#include "codegen/fail.hpp"
#include "codegen/sizes.hpp"
#include "codegen/text.hpp"
#include "models/checkpoint/widen.hpp"

namespace blockjit::checkpoint {
namespace {

constexpr ErrorCode kCode = ErrorCode::bad_file;

}  // namespace

std::int64_t StoredTensor::elements() const {
  if (std::ranges::count(header.shape, 0) != 0) return 0;
  std::int64_t count = 1;
  for (const std::int64_t extent : header.shape) count *= extent;
  return count;
}

bool StoredTensor::holds_floats() const {
  const std::optional<DType> type = dtype_named(header.dtype);
  return type && is_float(*type);
}

std::string StoredTensor::where() const {
  return fmt::format("{} in {}", quote(name), shard.path.string());
}

float StoredTensor::scalar(std::int64_t index) const {
  const DType type = dtype_named(header.dtype).value_or(f32);
  std::array<std::byte, sizeof(float)> bytes{};
  shard.open().read(header.offset + (elements() == 1 ? 0 : index) * byte_size(type),
                    std::span(bytes).first(byte_size(type)));
  float value = 0;
  widen(type, bytes.data(), {&value, 1});
  return value;
}

std::string StoredTensor::read_all() const {
  std::string bytes(header.bytes, '\0');
  shard.open().read(header.offset, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

Shards::Shards(const std::filesystem::path& path, const Config& config) : ModelFiles(path, config) {
  for (const std::string& name : names) {
    SafetensorsHeader parsed = SafetensorsHeader::read(folder / name);
    add({.name = name,
         .number = files.size(),
         .path = folder / name,
         .absolute_path = absolute(folder / name),
         .header = std::move(parsed)});
  }
  if (index_name.empty()) return;
  for (const auto& [tensor, shard] : index.shards) {
    if (find(tensor) != nullptr) continue;
    fail(kCode, "{} puts {} in {}, but no shard has it", (folder / index_name).string(),
         quote(tensor), quote(shard));
  }
}

Shards::Shards(SafetensorsHeader header) {
  constexpr const char* kName = "the model";
  add({.name = kName, .path = kName, .absolute_path = {}, .header = std::move(header)});
}

void Shards::add(Shard next) {
  const Shard& shard = files.emplace_back(std::move(next));
  for (const auto& [tensor, header] : shard.header.tensors) {
    const auto [first, is_new] = tensors.emplace(tensor, StoredTensor{tensor, shard, header});
    if (!is_new) fail(kCode, "{} is also in {}", first->second.where(), shard.path.string());
  }
}

const StoredTensor* Shards::find(std::string_view name) const {
  const auto found = tensors.find(name);
  return found == tensors.end() ? nullptr : &found->second;
}

}  // namespace blockjit::checkpoint
