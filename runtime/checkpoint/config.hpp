#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include <blockjit/format.hpp>

namespace blockjit::checkpoint {

inline constexpr const char* kConfigName = "config.json";
inline constexpr const char* kModelOptConfigName = "hf_quant_config.json";

/// What a folder's config.json and hf_quant_config.json say of quantization. Both are optional.
class Config {
 public:
  /// Throws `bad_file`, or `unsupported` for a scheme that is not FP8 or FP4 alone.
  explicit Config(const std::filesystem::path& folder);

  [[nodiscard]] bool exists() const { return stored_ != nullptr; }
  [[nodiscard]] const std::string& model_type() const { return model_type_; }
  [[nodiscard]] bool has_submodels() const { return has_submodels_; }
  /// The FP8 blocks that it names. Mixed precision may have several.
  [[nodiscard]] const std::vector<Format>& blocks() const { return blocks_; }

  /// config.json for the model converted to `to`, but for the modules that are `left_alone`.
  [[nodiscard]] std::string text_for(const Format& to,
                                     const std::vector<std::string>& left_alone) const;

 private:
  struct Stored;

  std::shared_ptr<const Stored> stored_;
  std::string model_type_;
  bool has_submodels_ = false;
  std::vector<Format> blocks_;
};

}  // namespace blockjit::checkpoint
