#pragma once

#include <cstdint>
#include <map>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <blockjit/format.hpp>

namespace blockjit::checkpoint {

/// What configs and markers say about how a layer is stored. A field is empty if none says.
struct Declaration {
  std::optional<Format> format{};  ///< In FP8, f32 scales stand for scales of any type.
  /// Of FP4: whether the even element is in the high half of its byte.
  std::optional<bool> swapped_nibbles{};
  /// Of FP4 and MXFP8: whether the scales are in cuBLAS's tiles of 128x4.
  std::optional<bool> swizzled_scales{};
  std::optional<std::pair<std::int64_t, std::int64_t>> unpadded_shape{};
  std::string source{};  ///< Who says so, for a message.

  /// Takes what `other` says too. Throws `unsupported` if the two disagree.
  void merge(const Declaration& other);
};

/// What all of a model's quantization entries say. Mixed precision may have several formats.
struct Scheme {
  std::vector<Format> blocks;  ///< FP8's, with f32 scales.
  std::vector<Format> weights;
  /// Whether FP8's f32 scales may be stored in the model's dtype instead.
  bool has_model_scales = false;
  /// Whether FP8 inputs are scaled as they come, so that a stored input scale is not in use.
  bool has_dynamic_inputs = false;

  Declaration every_layer;  ///< It names no format.
  std::map<std::string, Declaration, std::less<>> by_name;
  /// The first glob that matches a layer's name holds for it.
  std::vector<std::pair<std::string, Declaration>> by_glob;

  /// Adds a quantization entry, which messages call `source`. Throws `bad_file`, or `unsupported`
  /// for one that is not FP8 or FP4 alone, or that has a sign of an unknown layout.
  void read(const nlohmann::ordered_json& entry, const std::string& source);

  /// Notes that some layer may have this format.
  void add_format(const Format& format);

  [[nodiscard]] Declaration of_layer(const std::string& name) const;
};

/// A positive size, or nothing.
std::optional<std::int64_t> extent_of(const nlohmann::ordered_json& value);

/// Reads `[128, 128]` or "128x128" at `key`, if it is there. Throws `bad_file` for anything else.
std::optional<Format> block_at(const nlohmann::ordered_json& object, const char* key,
                               const std::string& source);

/// `Scheme::read` for an entry whose `quant_method` is "quark".
void read_quark(const nlohmann::ordered_json& entry, const std::string& source, Scheme& scheme);

}  // namespace blockjit::checkpoint
