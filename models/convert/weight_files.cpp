#include "models/convert/weight_files.hpp"

#include <algorithm>
#include <cstring>

#include <blockjit/error.hpp>

#include "codegen/text.hpp"

namespace blockjit::conversion {
namespace {

namespace fs = std::filesystem;
using checkpoint::Shards;

bool has_ending(const fs::path& path, std::initializer_list<std::string_view> endings) {
  return std::ranges::count(endings, lower_case(path.extension().string())) != 0;
}

/// Counts the tensors of a file, and those that the model has too.
struct Tally {
  std::int64_t all = 0;
  std::int64_t repeated = 0;

  void add(bool is_repeated) {
    ++all;
    repeated += is_repeated ? 1 : 0;
  }
};

/// A quantized copy has other shapes and more tensors, so only the rows of weights are compared.
Tally tally_safetensors(const fs::path& path, const Shards& model) {
  Tally tally;
  for (const auto& [name, header] : SafetensorsHeader::read(path).tensors) {
    if (header.shape.size() < 2 || name.find("scale") != std::string::npos) continue;
    const checkpoint::StoredTensor* same = model.find(name);
    if (same == nullptr) same = model.find(name + "_packed");
    tally.add(same != nullptr && !same->header.shape.empty() &&
              same->header.shape.front() == header.shape.front());
  }
  return tally;
}

/// PyTorch starts a file with a pickle that is not compressed. Each tensor's name is there as the
/// opcode 'X', a 32-bit length and the text. Nothing is unpickled.
Tally tally_pickle(const fs::path& path, const Shards& model) {
  constexpr std::int64_t kBytesSearched = 1 << 20;
  constexpr std::uint32_t kLongestName = 512;
  const std::string start = checkpoint::NamedFile::to_read(path).read_start(kBytesSearched);
  Tally tally;
  for (std::size_t at = start.find('X'); at != std::string::npos; at = start.find('X', at + 1)) {
    std::uint32_t length = 0;
    const std::size_t text = at + 1 + sizeof length;
    if (text > start.size()) break;
    std::memcpy(&length, &start[at + 1], sizeof length);
    if (length > kLongestName) continue;
    const std::string name = start.substr(text, length);
    if (!name.ends_with(".weight")) continue;
    tally.add(model.find(name) != nullptr || model.find(name + "_packed") != nullptr);
  }
  return tally;
}

bool is_pickle(const fs::path& path) { return has_ending(path, {".bin", ".pt", ".pth", ".ckpt"}); }

}  // namespace

bool is_weight_file(const fs::path& path) {
  return is_pickle(path) || path.string().ends_with(".index.json") ||
         has_ending(path, {".safetensors", ".gguf", ".onnx", ".onnx_data", ".msgpack", ".h5", ".ot",
                           ".tflite", ".nemo"});
}

bool repeats_model(const fs::path& path, const Shards& model) try {
  Tally tally;
  if (has_ending(path, {".safetensors"})) tally = tally_safetensors(path, model);
  if (is_pickle(path)) tally = tally_pickle(path, model);
  return 2 * tally.repeated > tally.all;
} catch (const Error&) {
  return false;
}

bool is_quantized_or_broken(const fs::path& path) try {
  if (!has_ending(path, {".safetensors"})) return false;
  bool has_bytes = false;
  bool has_scales = false;
  for (const auto& [name, header] : SafetensorsHeader::read(path).tensors) {
    if (header.dtype.starts_with("F8_") || header.dtype == "F4") return true;
    has_bytes = has_bytes || holds_bytes(header.dtype);
    has_scales = has_scales || name.find("scale") != std::string::npos;
  }
  return has_bytes && has_scales;
} catch (const Error&) {
  return true;
}

}  // namespace blockjit::conversion
