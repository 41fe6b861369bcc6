#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <blockjit/format.hpp>

#include "models/checkpoint/scheme.hpp"

namespace blockjit::checkpoint {

inline constexpr const char* kConfigName = "config.json";
/// Mistral's own config, which may stand beside config.json or in its place.
inline constexpr const char* kParamsName = "params.json";
/// These hold nothing but a quantization entry.
inline constexpr std::array kSchemeFileNames{"hf_quant_config.json", "quantization_config.json"};

/// What those files say of a folder's model. Each is optional.
class Config {
 public:
  /// Throws `bad_file`, or `unsupported` for a scheme that is not FP8 or FP4 alone.
  explicit Config(const std::filesystem::path& folder,
                  const std::filesystem::path& name = kConfigName);
  /// From the text of a config.json alone.
  static Config parse(const std::string& text);

  [[nodiscard]] bool exists() const { return stored_ != nullptr; }
  [[nodiscard]] const std::string& model_type() const { return model_type_; }
  [[nodiscard]] bool has_submodels() const { return has_submodels_; }
  [[nodiscard]] const Scheme& scheme() const { return scheme_; }
  [[nodiscard]] bool has_params() const { return params_ != nullptr; }
  /// The rows of one attention head by params.json, or 0.
  [[nodiscard]] std::int64_t head_size_in_params() const;

  /// Every format that its quantized weights may be stored in.
  [[nodiscard]] std::vector<Format> weight_formats() const;

  [[nodiscard]] const std::string& path() const { return path_; }
  // These look in the model, and then in its `text_config`.
  /// bf16 if it names no other float.
  [[nodiscard]] DType dtype() const;
  /// Nothing if it is absent or null. Throws `bad_file` if it is not a size.
  [[nodiscard]] std::optional<std::int64_t> size(const char* key) const;
  /// For a hint, which may be absent or something else, such as a list.
  [[nodiscard]] std::int64_t size_or_zero(const char* key) const;
  /// Nothing unless it is a number.
  [[nodiscard]] std::optional<double> number(const char* key) const;
  /// Whether it is true, or a list that is not empty.
  [[nodiscard]] bool flag(const char* key) const;
  /// Empty unless it is a string.
  [[nodiscard]] std::string text(const char* key) const;

  /// config.json for the model converted to `to`, with `entry` as its quantization, unless null.
  [[nodiscard]] std::string text_for(const Format& to, const nlohmann::ordered_json& entry) const;
  /// The same for params.json. It is empty if there is none, or if that needs no change.
  [[nodiscard]] std::string params_for(const nlohmann::ordered_json& entry) const;

 private:
  struct Stored;

  Config() = default;
  /// Takes in config.json.
  void read_model(nlohmann::ordered_json root);

  std::shared_ptr<const Stored> stored_;
  std::shared_ptr<const Stored> params_;
  std::string path_;
  std::string model_type_;
  bool has_submodels_ = false;
  Scheme scheme_;
};

}  // namespace blockjit::checkpoint
