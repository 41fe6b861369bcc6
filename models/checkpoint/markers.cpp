#include "models/checkpoint/markers.hpp"

#include <algorithm>
#include <array>

#include "codegen/fail.hpp"
#include "codegen/text.hpp"
#include "models/checkpoint/families.hpp"
#include "models/checkpoint/json_lookup.hpp"
#include "models/checkpoint/json_text.hpp"
#include "models/checkpoint/signs.hpp"

namespace blockjit::checkpoint {
namespace {

constexpr std::int64_t kLargestMarker = 1 << 16;

/// ComfyUI's description of one layer: an object, or only the name of its format. Its options
/// change what the weights mean, so one that is not known is refused.
Declaration comfy_layer(const Json& description, const std::string& source) {
  constexpr std::array<std::string_view, 7> kKnownKeys{
      "format",        "full_precision_matrix_mult",
      "num_experts",   "group_size",
      "orig_dtype",    "orig_shape",
      "quantize_input"};
  const Json& name = description.is_object() ? at(description, "format") : description;
  Declaration said{.source = source};
  if (name == "nvfp4") {
    said = {.format = nvfp4, .swapped_nibbles = true, .swizzled_scales = true, .source = source};
  } else if (name == "mxfp8") {
    said = {.format = mxfp8, .swizzled_scales = true, .source = source};
  } else if (name == "float8_e4m3fn") {
    said.format = fp8_tensor;
  } else {
    reject_sign(source, "format", name);
  }
  if (!description.is_object()) return said;
  for (const auto& item : description.items()) {
    if (is_set(item.value()) && std::ranges::count(kKnownKeys, item.key()) == 0) {
      reject_sign(source, item.key(), item.value());
    }
  }
  if (const Json& shape = at(description, "orig_shape"); shape.is_array() && shape.size() == 2) {
    said.unpadded_shape = {extent_of(shape[0]).value_or(0), extent_of(shape[1]).value_or(0)};
  }
  return said;
}

/// A header's metadata is all strings, so "true" there is a flag.
Json flags_and_text(const SafetensorsFile::Metadata& metadata) {
  Json layout = Json::object();
  for (const auto& [key, text] : metadata) {
    if (!speaks_of_layout(key) || !speaks_of_quantization(key)) continue;
    const std::string lower = lower_case(text);
    layout.get_ref<Json::object_t&>().emplace_back(
        key, lower == "true" || lower == "false" ? Json(lower == "true") : Json(text));
  }
  return layout;
}

}  // namespace

Markers::Markers(const Shards& shards, Scheme from_configs) : scheme_(std::move(from_configs)) {
  for (const Shard& shard : shards.files) read_header(shard);
  for (const auto& [name, tensor] : shards.tensors) {
    if (name.ends_with(kLayerMarker)) read_marker(tensor);
  }
}

void Markers::read_header(const Shard& shard) {
  const SafetensorsFile::Metadata& metadata = shard.header.metadata;
  const auto source_of = [&](const char* key) {
    return fmt::format("{} in the header of {}", key, shard.path.string());
  };
  const auto parsed = [&](const char* key) {
    const auto found = metadata.find(key);
    return found == metadata.end() ? Json() : parse_json(source_of(key), found->second);
  };
  scheme_.read(flags_and_text(metadata), source_of("the metadata"));

  constexpr const char* kConfigKey = "quantization_config";
  const Json config = parsed(kConfigKey);
  scheme_.read(config, source_of(kConfigKey));
  // ModelOpt puts its config in the header when it rewrites a file, and one of the things that it
  // may have done then is to swizzle the scales. It records neither that, nor that it did not.
  // It describes every layer by the whole model's algorithm, and never has ComfyUI's nibble order.
  if (at(at(config, "producer"), "name") == "modelopt") {
    if (!doubt_.empty()) return;
    doubt_ = fmt::format("ModelOpt wrote {}, and does not record whether it swizzled the scales",
                         source_of(kConfigKey));
    return;
  }

  constexpr const char* kLayersKey = "_quantization_metadata";
  const Json described = parsed(kLayersKey);
  const std::string source = source_of(kLayersKey);
  if (const Json& version = at(described, "format_version");
      !version.is_null() && split(text_of(version), '.').front() != "1") {
    reject_sign(source, "format_version", version);
  }
  scheme_.read(described, source);
  for (const auto& item : at(described, "layers").items()) {
    from_headers_[item.key()].merge(comfy_layer(item.value(), source));
    if (doubts_nibbles_) continue;
    doubt_ = fmt::format("{} gives other layers ComfyUI's layout, but omits this one", source);
    doubts_nibbles_ = true;
  }
}

void Markers::read_marker(const StoredTensor& marker) {
  if (!holds_bytes(marker.header.dtype) || marker.header.bytes > kLargestMarker) {
    fail(ErrorCode::bad_file, "{} must be at most {} bytes of JSON", marker.where(),
         kLargestMarker);
  }
  std::string text = marker.read_all();
  text.erase(text.find_last_not_of('\0') + 1);
  from_tensors_[marker.name.substr(0, marker.name.size() - kLayerMarker.size())] =
      comfy_layer(parse_json(marker.where(), text), marker.where());
  if (doubts_nibbles_) return;
  doubt_ =
      fmt::format("{} marks a ComfyUI file, but this layer has no such marker", marker.where());
  doubts_nibbles_ = true;
}

Declaration Markers::of_layer(const std::string& name) const {
  Declaration said = scheme_.of_layer(name);
  if (const auto marked = from_tensors_.find(name); marked != from_tensors_.end()) {
    said.merge(marked->second);
  }
  for (std::string_view tail = name;; tail.remove_prefix(tail.find('.') + 1)) {
    if (const auto described = from_headers_.find(tail); described != from_headers_.end()) {
      said.merge(described->second);
      return said;
    }
    if (tail.find('.') == std::string_view::npos) return said;
  }
}

}  // namespace blockjit::checkpoint
