#include "runtime/convert/side_files.hpp"

#include <algorithm>
#include <array>
#include <set>

#include "codegen/fail.hpp"
#include "runtime/checkpoint/config.hpp"
#include "runtime/checkpoint/safetensors_header.hpp"

namespace blockjit::conversion {
namespace {

namespace fs = std::filesystem;

/// Whether a file that is no shard has plain weights of its own, as a sentence embedder's last
/// layer does, rather than the model's again.
bool is_extra_part(const std::string& name, const checkpoint::Shards& shards) try {
  if (name.starts_with("consolidated") || name.starts_with("original/")) return false;
  const SafetensorsFile file(shards.folder / name);
  const bool is_beside = name.find('/') == std::string::npos;
  return std::ranges::none_of(file.tensors(), [&](const auto& entry) {
    return entry.second.dtype.starts_with("F8_") || holds_bytes(entry.second) ||
           (is_beside && shards.find(entry.first) != nullptr);
  });
} catch (const Error&) {
  return false;
}

bool is_wanted(const std::string& name, const checkpoint::Shards& shards) {
  if (name.ends_with(".safetensors")) return is_extra_part(name, shards);
  constexpr std::array<std::string_view, 14> kEndings{".index.json",
                                                      ".pt",
                                                      ".pth",
                                                      ".ckpt",
                                                      ".gguf",
                                                      ".onnx",
                                                      ".onnx_data",
                                                      ".msgpack",
                                                      ".h5",
                                                      ".tflite",
                                                      ".nemo",
                                                      "model.bin",
                                                      "quantization_config.json",
                                                      "quantize_config.json"};
  return !name.starts_with("pytorch_model") &&
         std::ranges::none_of(kEndings, [&](std::string_view end) { return name.ends_with(end); });
}

}  // namespace

SideFiles::SideFiles(const checkpoint::Shards& shards) try {
  if (shards.is_one_file) return;
  std::set<std::string> rewritten{shards.index_name, checkpoint::kConfigName,
                                  checkpoint::kModelOptConfigName};
  for (const checkpoint::Shard& shard : shards.files) rewritten.insert(shard.name);

  for (fs::recursive_directory_iterator entry(shards.folder), end; entry != end; ++entry) {
    const std::string name = entry->path().lexically_relative(shards.folder).string();
    const std::string own_name = entry->path().filename().string();
    if (rewritten.contains(name)) continue;
    std::error_code dangling;
    if (entry->is_directory(dangling) && !entry->is_symlink() && !own_name.starts_with('.'))
      continue;
    entry.disable_recursion_pending();
    (entry->is_regular_file(dangling) && is_wanted(name, shards) ? copied : left_out)
        .push_back(name);
  }
  std::ranges::sort(copied);
  std::ranges::sort(left_out);
} catch (const fs::filesystem_error& error) {
  fail(ErrorCode::bad_file, "cannot list the files in {}: {}", shards.folder.string(),
       error.code().message());
}

}  // namespace blockjit::conversion
