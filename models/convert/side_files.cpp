#include "models/convert/side_files.hpp"

#include <algorithm>
#include <set>

#include "codegen/fail.hpp"
#include "models/checkpoint/config.hpp"
#include "models/convert/weight_files.hpp"

namespace blockjit::conversion {
namespace {

namespace fs = std::filesystem;
using Names = std::initializer_list<std::string_view>;

constexpr std::string_view kDigits = "0123456789";

/// Whether the name is one of these, or goes on from one with a '.', '-' or '_' and a variant or a
/// number, as "model.fp16.bin" and "rng_state_3.pth" do. "model_head.pt" is not "model".
bool is_named(std::string_view name, Names stems) {
  return std::ranges::any_of(stems, [&](std::string_view stem) {
    if (!name.starts_with(stem)) return false;
    const std::string_view rest = name.substr(stem.size());
    if (rest.empty() || rest.front() == '.') return true;
    const std::size_t number = rest.front() == '-' || rest.front() == '_' ? 1 : 0;
    return rest.find_first_of(kDigits) == number;
  });
}

/// sentence-transformers keeps each module in a folder such as "2_Dense".
bool is_module_folder(std::string_view name) {
  const std::size_t end = name.find_first_not_of(kDigits);
  return end != 0 && end != std::string_view::npos && name[end] == '_';
}

/// The folders in which trainers save their steps, such as "checkpoint-500".
bool is_training_step(std::string_view name) {
  return name.find_first_of(kDigits) != std::string_view::npos &&
         is_named(name, {"checkpoint", "tmp-checkpoint", "global_step", "step", "epoch", "iter"});
}

class Sorter {
 public:
  Sorter(const checkpoint::Shards& shards, SideFiles& files) : shards_(shards), files_(files) {
    rewritten_ = {shards.index_name, checkpoint::kConfigName};
    rewritten_.insert(checkpoint::kSchemeFileNames.begin(), checkpoint::kSchemeFileNames.end());
    for (const checkpoint::Shard& shard : shards.files) rewritten_.insert(shard.name);
  }

  /// `folder` is relative to the checkpoint's, and empty for that itself.
  void sort(const fs::path& folder) {
    std::vector<fs::path> files;
    std::vector<fs::path> folders;
    for (const fs::directory_entry& entry : fs::directory_iterator(shards_.folder / folder)) {
      const fs::path name = folder / entry.path().filename();
      if (rewritten_.contains(name.string())) continue;
      std::error_code dangling;
      if (entry.is_regular_file(dangling)) {
        files.push_back(name);
      } else if (entry.is_directory(dangling) && !entry.is_symlink() && !is_unwanted(name)) {
        folders.push_back(name);
      } else {
        files_.left_out.push_back(name);
      }
    }
    if (!folder.empty() && is_another_save(folder, files)) {
      files_.left_out.push_back(folder);
      return;
    }
    for (const fs::path& file : files) {
      (belongs(file) ? files_.copied : files_.left_out).push_back(file);
    }
    for (const fs::path& inner : folders) sort(inner);
  }

 private:
  static bool is_unwanted(const fs::path& folder) {
    const std::string name = folder.filename().string();
    return name.starts_with('.') || is_training_step(name);
  }

  /// Whether a subfolder is a whole copy of the model, such as a trainer's "best".
  [[nodiscard]] bool is_another_save(const fs::path& folder,
                                     const std::vector<fs::path>& files) const {
    if (is_module_folder(folder.filename().string())) return false;
    return std::ranges::any_of(files, [&](const fs::path& file) {
      return file.filename() == "trainer_state.json" ||
             repeats_model(shards_.folder / file, shards_);
    });
  }

  [[nodiscard]] bool belongs(const fs::path& file) const {
    if (file == "quantize_config.json") return false;
    if (!is_weight_file(file)) return true;
    const std::string name = file.filename().string();
    if (is_named(name, {"optimizer", "scheduler", "scaler", "rng_state"})) return false;
    // A quantized part needs a config to say how, and the model's own is about to change.
    const fs::path path = shards_.folder / file;
    const bool has_own_config =
        file.has_parent_path() && fs::exists(path.parent_path() / checkpoint::kConfigName);
    if (!has_own_config && is_quantized_or_broken(path)) return false;
    return !is_export(file) && (file.has_parent_path() || !repeats_model(path, shards_));
  }

  /// Whether its name is one that the whole model has in another format or another save.
  static bool is_export(const fs::path& file) {
    const fs::path ending = file.extension();
    if (ending == ".gguf" || ending == ".nemo" || ending == ".tflite") return true;
    if (file.has_parent_path()) {
      return is_named(file.begin()->string(), {"original", "onnx", "openvino", "coreml", "metal"});
    }
    return is_named(file.string(),
                    {"model", "pytorch_model", "diffusion_pytorch_model", "consolidated",
                     "tf_model", "flax_model", "rust_model", "openvino_model"});
  }

  const checkpoint::Shards& shards_;
  SideFiles& files_;
  std::set<std::string> rewritten_;
};

}  // namespace

SideFiles::SideFiles(const checkpoint::Shards& shards) try {
  if (shards.is_one_file) return;
  Sorter(shards, *this).sort({});
  std::ranges::sort(copied);
  std::ranges::sort(left_out);
  for (const fs::path name : copied) {
    if (name.has_parent_path() || name.extension() != ".safetensors") continue;
    for (const auto& [tensor, header] : SafetensorsHeader::read(shards.folder / name).tensors) {
      if (header.shape.size() >= 2) matrices.push_back(tensor);
    }
  }
} catch (const fs::filesystem_error& error) {
  fail(ErrorCode::bad_file, "cannot list the files in {}: {}", shards.folder.string(),
       error.code().message());
}

}  // namespace blockjit::conversion
