#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <blockjit/format.hpp>

#include "runtime/checkpoint/scheme.hpp"

namespace blockjit::checkpoint {

inline constexpr const char* kConfigName = "config.json";
inline constexpr const char* kModelOptConfigName = "hf_quant_config.json";

/// What a folder's config.json and hf_quant_config.json say of its model. Both are optional.
class Config {
 public:
  /// Throws `bad_file`, or `unsupported` for a scheme that is not FP8 or FP4 alone.
  explicit Config(const std::filesystem::path& folder,
                  const std::filesystem::path& name = kConfigName);

  [[nodiscard]] bool exists() const { return stored_ != nullptr; }
  [[nodiscard]] const std::string& model_type() const { return model_type_; }
  [[nodiscard]] bool has_submodels() const { return has_submodels_; }
  /// The FP8 blocks that it names. Mixed precision may have several.
  [[nodiscard]] const std::vector<Format>& blocks() const { return scheme_.blocks; }

  /// Every format that its quantized weights may be stored in.
  [[nodiscard]] std::vector<Format> weight_formats() const;

  [[nodiscard]] const std::string& path() const { return path_; }
  // These three look in the model, and then in its `text_config`.
  /// bf16 if it names no other float.
  [[nodiscard]] DType dtype() const;
  /// Nothing if it is absent or null. Throws `bad_file` if it is not a size.
  [[nodiscard]] std::optional<std::int64_t> size(const char* key) const;
  /// Whether it is true, or a list that is not empty.
  [[nodiscard]] bool flag(const char* key) const;

  /// config.json for the model converted to `to`, but for the modules that are `left_alone`.
  [[nodiscard]] std::string text_for(const Format& to,
                                     const std::vector<std::string>& left_alone) const;

 private:
  struct Stored;

  std::shared_ptr<const Stored> stored_;
  std::string path_;
  std::string model_type_;
  bool has_submodels_ = false;
  Scheme scheme_;
};

}  // namespace blockjit::checkpoint
