#pragma once

#include <filesystem>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include <blockjit/format.hpp>

namespace blockjit::checkpoint {

/// What a model's quantization entries say. Mixed precision may have several of each.
struct Scheme {
  std::vector<Format> blocks;  ///< FP8's, with f32 scales.
  std::vector<Format> weights;
  /// Whether FP8's f32 scales may be stored in the model's dtype instead.
  bool has_model_scales = false;

  /// Adds an entry of the file at `path`. Throws `bad_file`, or `unsupported` for one that is not
  /// FP8 or FP4 alone.
  void read(const nlohmann::ordered_json& entry, const std::filesystem::path& path);
};

/// The entry for a model quantized to `to`, but for the modules that are `left_alone`.
nlohmann::ordered_json scheme_for(const Format& to, const std::vector<std::string>& left_alone);

}  // namespace blockjit::checkpoint
