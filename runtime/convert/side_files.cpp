#include "runtime/convert/side_files.hpp"

#include <algorithm>
#include <array>
#include <set>

#include "codegen/fail.hpp"
#include "runtime/checkpoint/config.hpp"

namespace blockjit::conversion {
namespace {

namespace fs = std::filesystem;

bool holds_weights(std::string_view name) {
  constexpr std::array<std::string_view, 11> kEndings{
      ".safetensors", ".index.json", ".pt",      ".pth", ".ckpt",  ".gguf",
      ".onnx",        ".onnx_data",  ".msgpack", ".h5",  ".tflite"};
  return name.starts_with("pytorch_model") ||
         std::ranges::any_of(kEndings, [&](std::string_view end) { return name.ends_with(end); });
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
    const bool is_wanted = entry->is_regular_file(dangling) && !holds_weights(own_name);
    (is_wanted ? copied : left_out).push_back(name);
  }
  std::ranges::sort(copied);
  std::ranges::sort(left_out);
} catch (const fs::filesystem_error& error) {
  fail(ErrorCode::bad_file, "cannot list the files in {}: {}", shards.folder.string(),
       error.code().message());
}

}  // namespace blockjit::conversion
