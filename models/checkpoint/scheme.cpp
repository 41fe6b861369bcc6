#include "models/checkpoint/scheme.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <array>

#include "codegen/fail.hpp"
#include "codegen/sizes.hpp"
#include "codegen/text.hpp"
#include "models/checkpoint/json_lookup.hpp"
#include "models/checkpoint/signs.hpp"

namespace blockjit::checkpoint {
namespace {

/// Every FP8 layer is tried against every block, so their number is limited.
constexpr std::size_t kMostFormats = 64;
constexpr Format kUsualBlock = fp8_block(128, 128);

void add_once(std::vector<Format>& formats, const Format& format) {
  if (std::ranges::count(formats, format) != 0) return;
  if (formats.size() == kMostFormats) {
    fail(ErrorCode::unsupported, "the config names more than {} formats", kMostFormats);
  }
  formats.push_back(format);
}

bool is_among(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::count(names, name) != 0;
}

class SchemeReader {
 public:
  SchemeReader(const std::string& source, Scheme& scheme) : source_(source), scheme_(scheme) {}

  void read(const Json& entry) {
    reject_unknown_layout_keys(entry, source_);
    scheme_.every_layer.merge(layout_keys(entry));
    const std::string method = lower_case(text_at(entry, "quant_method"));
    if (method == "quark") {
      read_quark(entry, source_, scheme_);
      return;
    }
    read_method(method, entry);
    read_modelopt(entry);
    read_compressed_tensors(entry);
    read_mistral(entry);
  }

 private:
  [[noreturn]] void reject(const Json& object, const char* key) const {
    reject_sign(source_, key, at(object, key));
  }

  [[nodiscard]] std::optional<bool> flag_at(const Json& object, const char* key) const {
    const Json& value = at(object, key);
    if (value.is_null()) return std::nullopt;
    if (!value.is_boolean()) reject(object, key);
    return value.get<bool>();
  }

  [[nodiscard]] std::int64_t size_at(const Json& object, const char* key) const {
    if (const auto size = extent_of(at(object, key))) return *size;
    fail(ErrorCode::bad_file, "{}: {} is {}, but must be a whole number such as 128", source_, key,
         at(object, key).is_string() ? at(object, key).dump() : text_of(at(object, key)));
  }

  /// The keys that SGLang reads beside ModelOpt's.
  [[nodiscard]] Declaration layout_keys(const Json& entry) const {
    Declaration said{.swapped_nibbles = flag_at(entry, "swap_weight_nibbles"), .source = source_};
    if (!said.swapped_nibbles && flag_at(entry, "checkpoint_uses_packed_qkv") == true) {
      said.swapped_nibbles = true;
    }
    constexpr const char* kLayoutKey = "checkpoint_weight_scale_layout";
    if (const Json& layout = at(entry, kLayoutKey); !layout.is_null()) {
      if (layout != "linear" && layout != "swizzled") reject(entry, kLayoutKey);
      said.swizzled_scales = layout == "swizzled";
    }
    return said;
  }

  void read_method(const std::string& method, const Json& entry) {
    if (!is_among(method, {"", "fp8", "mxfp8", "mxfp4", "compressed-tensors", "compressed_tensors",
                           "fbgemm_fp8", "modelopt", "modelopt_fp8", "modelopt_fp4",
                           "modelopt_mxfp8", "modelopt_mixed"})) {
      reject(entry, "quant_method");
    }
    const std::optional<Format> block = block_at(entry, "weight_block_size", source_);
    if (block && method != "fp8") add_once(scheme_.blocks, *block);
    if (method == "fp8") scheme_.add_format(block.value_or(fp8_tensor));
    if (method == "fbgemm_fp8") scheme_.add_format(fp8_row);
    if (method == "mxfp8" || method == "mxfp4") scheme_.add_format(Format::parse(method));
    if (method.starts_with("compressed")) scheme_.has_model_scales = true;
    if (at(entry, "activation_scheme") == "dynamic") scheme_.has_dynamic_inputs = true;
  }

  /// The format that an entry's `quant_algo` names, if it names one alone.
  [[nodiscard]] std::optional<Format> algorithm_of(const Json& entry) const {
    constexpr std::array<std::pair<std::string_view, Format>, 14> kAlgorithms{
        {{"fp8", fp8_tensor},
         {"w8a16_fp8", fp8_tensor},
         {"fp8_per_channel_per_token", fp8_row},
         {"fp8_pb", kUsualBlock},
         {"fp8_pb_wo", kUsualBlock},
         {"fp8_block_scales", kUsualBlock},
         {"mxfp8", mxfp8},
         {"nvfp4", nvfp4},
         {"w4a16_nvfp4", nvfp4},
         {"w4a8_nvfp4_fp8", nvfp4},
         {"mxfp4", mxfp4},
         {"w4a16_mxfp4", mxfp4},
         {"w4a8_mxfp4_fp8", mxfp4},
         {"w4a8_mxfp4_mxfp8", mxfp4}}};
    const std::string name = lower_case(text_at(entry, "quant_algo"));
    if (name.empty() || name == "mixed_precision") return std::nullopt;
    for (const auto& [known, format] : kAlgorithms) {
      if (known != name) continue;
      if (format != kUsualBlock || at(entry, "group_size").is_null()) return format;
      return fp8_block(size_at(entry, "group_size"), size_at(entry, "group_size"));
    }
    reject(entry, "quant_algo");
  }

  void read_modelopt(const Json& entry) {
    if (const std::optional<Format> format = algorithm_of(entry)) {
      // ModelOpt does not always record the side of its blocks, and then the options may give it.
      const bool is_assumed = format == kUsualBlock && at(entry, "group_size").is_null();
      is_assumed ? add_once(scheme_.weights, *format) : scheme_.add_format(*format);
    }
    for (const auto& item : at(entry, "quantized_layers").items()) {
      const Json& layer = item.value();
      Declaration said = layout_keys(layer);
      said.format = algorithm_of(layer);
      reject_unknown_layout_keys(layer, source_);
      if (said.format) scheme_.add_format(*said.format);
      scheme_.by_name[item.key()].merge(said);
    }
  }

  void read_compressed_tensors(const Json& entry) {
    for (const Json& group : at(entry, "config_groups")) {
      reject_unknown_layout_keys(group, source_);
      read_weights(at(group, "weights"));
      check_storage_format(group);
    }
    if (entry.contains("config_groups")) check_storage_format(entry);
    if (!at(at(entry, "transform_config"), "config_groups").empty()) {
      reject_sign(source_, "transform_config", "rotated weights");
    }
    const std::string sparsity = text_at(at(entry, "sparsity_config"), "format");
    if (!is_among(sparsity, {"", "dense"})) reject_sign(source_, "sparsity_config", sparsity);
  }

  void check_storage_format(const Json& object) const {
    if (!is_among(text_at(object, "format"),
                  {"", "dense", "float-quantized", "naive-quantized", "mxfp8-quantized",
                   "nvfp4-pack-quantized", "mxfp4-pack-quantized", "mixed-precision"})) {
      reject(object, "format");
    }
  }

  void read_weights(const Json& weights) {
    if (weights.is_null()) return;
    reject_unknown_layout_keys(weights, source_);
    if (!is_among(text_at(weights, "type"), {"", "float"})) reject(weights, "type");
    if (at(weights, "symmetric") == false) reject_sign(source_, "weights", "asymmetric");
    std::optional<Format> format = block_at(weights, "block_structure", source_);
    const std::optional<std::int64_t> group = extent_of(at(weights, "group_size"));
    if (at(weights, "num_bits") == 4) format = group == mxfp4.block_cols() ? mxfp4 : nvfp4;
    if (at(weights, "num_bits") == 8 && group) {
      const bool is_power_of_two = text_at(weights, "scale_dtype").ends_with("uint8");
      format = fp8_block(1, *group).with_scale_type(is_power_of_two ? e8m0 : f32);
    }
    const bool is_by_row = text_at(weights, "strategy") == "channel";
    scheme_.add_format(format.value_or(is_by_row ? fp8_row : fp8_tensor));
  }

  void read_mistral(const Json& entry) {
    if (at(entry, "qformat_weight").is_null()) return;
    if (at(entry, "qformat_weight") != "fp8_e4m3") reject(entry, "qformat_weight");
    if (!is_among(text_at(entry, "qscheme_weight"), {"", "TENSOR", "BLOCK"})) {
      reject(entry, "qscheme_weight");
    }
    scheme_.add_format(
        at(entry, "qscheme_weight") == "BLOCK"
            ? fp8_block(size_at(entry, "block_size_out"), size_at(entry, "block_size_in"))
            : fp8_tensor);
    if (is_among(text_at(entry, "qscheme_act"), {"NO_SCALES", "BLOCK"}) ||
        at(entry, "qdynamic_act") == true) {
      scheme_.has_dynamic_inputs = true;
    }
  }

  const std::string& source_;
  Scheme& scheme_;
};

}  // namespace

void Declaration::merge(const Declaration& other) {
  bool learns = false;
  const auto take = [&](auto& own, const auto& theirs, const char* what) {
    if (own && theirs && own != theirs) {
      fail(ErrorCode::unsupported, "{} and {} disagree on {}", source, other.source, what);
    }
    if (own || !theirs) return;
    own = theirs;
    learns = true;
  };
  take(format, other.format, "a layer's format");
  take(swapped_nibbles, other.swapped_nibbles, "the order of nibbles (swap_weight_nibbles)");
  take(swizzled_scales, other.swizzled_scales,
       "the layout of scales (checkpoint_weight_scale_layout)");
  take(unpadded_shape, other.unpadded_shape, "a layer's shape");
  if (learns && source != other.source) {
    source = source.empty() ? other.source : fmt::format("{} with {}", source, other.source);
  }
}

void Scheme::read(const Json& entry, const std::string& source) {
  if (entry.is_null()) return;
  if (!entry.is_object()) {
    fail(ErrorCode::bad_file, "{}: a quantization entry is no object", source);
  }
  SchemeReader(source, *this).read(entry);
}

void Scheme::add_format(const Format& format) {
  add_once(weights, format);
  if (format.element() == e4m3 && format.block_cols() != Format::kWhole) {
    add_once(blocks, format.with_scale_type(f32));
  }
}

Declaration Scheme::of_layer(const std::string& name) const {
  Declaration said = every_layer;
  if (const auto named = by_name.find(name); named != by_name.end()) {
    said.merge(named->second);
    return said;
  }
  const auto matching = std::ranges::find_if(by_glob, [&](const auto& entry) {
    return ::fnmatch(entry.first.c_str(), name.c_str(), FNM_NOESCAPE) == 0;
  });
  if (matching != by_glob.end()) said.merge(matching->second);
  return said;
}

std::optional<std::int64_t> extent_of(const Json& value) {
  if (!value.is_number_integer() || value < 1 || value > kMaxK) return std::nullopt;
  return value.get<std::int64_t>();
}

std::optional<Format> block_at(const Json& object, const char* key, const std::string& source) {
  Json block = at(object, key);
  if (block.is_null()) return std::nullopt;
  if (block.is_string()) {
    const std::string text = block;
    block = Json::array();
    for (const std::string_view side : split(text, 'x')) {
      block.push_back(parse_integer(side).value_or(0));
    }
  }
  if (!block.is_array() || block.size() != 2 || !extent_of(block[0]) || !extent_of(block[1])) {
    fail(ErrorCode::bad_file, "{}: {} must be two sizes, such as [128, 128]", source, key);
  }
  return fp8_block(block[0], block[1]);
}

}  // namespace blockjit::checkpoint
