#include "runtime/checkpoint/config.hpp"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "codegen/fail.hpp"
#include "codegen/sizes.hpp"
#include "codegen/text.hpp"
#include "runtime/checkpoint/json_text.hpp"

namespace blockjit::checkpoint {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::ordered_json;

/// compressed-tensors once used the second.
constexpr std::array kQuantizationKeys{"quantization_config", "compression_config"};

/// Null if there is none, so that lookups chain.
const Json& at(const Json& object, const char* key) {
  static const Json kNull;
  const auto found = object.find(key);
  return found == object.end() ? kNull : *found;
}

std::string text_at(const Json& object, const char* key) {
  const Json& value = at(object, key);
  return value.is_string() ? value.get<std::string>() : "";
}

/// Calls `body` for a config and for those in it, such as a multimodal model's `text_config`.
template <typename Object, typename Body>
void each_model(Object& model, const Body& body) {
  body(model);
  for (auto entry = model.begin(); entry != model.end(); ++entry) {
    if (entry.key().ends_with("_config") && entry->is_object() &&
        std::ranges::count(kQuantizationKeys, entry.key()) == 0) {
      each_model(*entry, body);
    }
  }
}

/// A dangling link counts, so that reading it says what is wrong.
bool is_there(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(path, ignored));
}

/// Checks one file's quantization entries, and collects their blocks.
class SchemeReader {
 public:
  SchemeReader(const fs::path& path, std::vector<Format>& blocks)
      : path_(path.string()), blocks_(blocks) {}

  void read(const Json& scheme) {
    if (scheme.is_null()) return;
    if (!scheme.is_object())
      fail(ErrorCode::bad_file, "{}: a quantization entry is no object", path_);
    constexpr std::array<std::string_view, 8> kMethods{
        "",           "fp8",     "mxfp8", "mxfp4", "compressed-tensors", "compressed_tensors",
        "fbgemm_fp8", "modelopt"};
    const std::string method = text_at(scheme, "quant_method");
    if (std::ranges::count(kMethods, lower_case(method)) == 0) reject("quant_method", method);
    add_block(scheme, "weight_block_size");

    read_modelopt(scheme);
    for (const Json& layer : at(scheme, "quantized_layers")) read_modelopt(layer);

    for (const Json& group : at(scheme, "config_groups")) read_group(at(group, "weights"));
    if (!at(at(scheme, "transform_config"), "config_groups").empty()) {
      reject("transform_config", "rotated weights");
    }
    const std::string sparsity = text_at(at(scheme, "sparsity_config"), "format");
    if (!sparsity.empty() && sparsity != "dense") reject("sparsity_config", sparsity);
  }

 private:
  void read_modelopt(const Json& scheme) {
    const std::string algorithm = text_at(scheme, "quant_algo");
    const auto has = [&](const char* part) { return algorithm.find(part) != std::string::npos; };
    const bool is_float = algorithm.empty() || has("FP8") || has("FP4") || has("MIXED");
    if (!is_float || has("AWQ") || has("SVD")) reject("quant_algo", algorithm);
    if (algorithm == "MXFP8") add(fp8_block(1, mxfp8.block_cols()));
  }

  void read_group(const Json& weights) {
    if (const std::string type = text_at(weights, "type"); !type.empty() && type != "float") {
      reject("weights of the type", type);
    }
    if (at(weights, "symmetric") == false) reject("weights that are", "asymmetric");
    add_block(weights, "block_structure");
    if (at(weights, "num_bits") == 8 && is_extent(at(weights, "group_size"))) {
      add(fp8_block(1, at(weights, "group_size")));
    }
  }

  static bool is_extent(const Json& value) {
    return value.is_number_unsigned() && value >= 1 && value <= kMaxK;
  }

  void add_block(const Json& scheme, const char* key) {
    Json block = at(scheme, key);
    if (block.is_null()) return;
    if (block.is_string()) {  // Such as "128x128".
      const std::string text = block;
      block = Json::array();
      for (const std::string_view side : split(text, 'x'))
        block.push_back(static_cast<std::uint64_t>(parse_integer(side).value_or(0)));
    }
    if (!block.is_array() || block.size() != 2 || !is_extent(block[0]) || !is_extent(block[1])) {
      fail(ErrorCode::bad_file, "{}: {} must be two sizes, such as [128, 128]", path_, key);
    }
    add(fp8_block(block[0], block[1]));
  }

  void add(const Format& block) {
    if (std::ranges::count(blocks_, block) == 0) blocks_.push_back(block);
  }

  [[noreturn]] void reject(const char* what, const std::string& value) const {
    fail(ErrorCode::unsupported, "{} has {} {}. Only plain FP8 and FP4 weights are supported",
         path_, what, quote(value));
  }

  std::string path_;
  std::vector<Format>& blocks_;
};

Json scheme_for(const Format& to, const std::vector<std::string>& left_alone) {
  if (to.element() == e4m3) {
    return {{"quant_method", "fp8"},
            {"fmt", "e4m3"},
            {"activation_scheme", "dynamic"},
            {"weight_block_size", {to.block_rows(), to.block_cols()}},
            {"modules_to_not_convert", left_alone}};
  }
  const std::string format = to_string(to) + "-pack-quantized";
  const Json weights{{"num_bits", 4},
                     {"type", "float"},
                     {"symmetric", true},
                     {"dynamic", false},
                     {"strategy", to == nvfp4 ? "tensor_group" : "group"},
                     {"group_size", to.block_cols()},
                     {"scale_dtype", to == nvfp4 ? "torch.float8_e4m3fn" : "torch.uint8"}};
  const Json group{{"targets", Json::array({"Linear"})},
                   {"format", format},
                   {"weights", weights},
                   {"input_activations", nullptr}};
  return {{"quant_method", "compressed-tensors"},
          {"format", format},
          {"quantization_status", "compressed"},
          {"config_groups", {{"group_0", group}}},
          {"ignore", left_alone}};
}

/// Where the model names a dtype, that becomes `to`, if it is one.
void make_plain(Json& model, const Format& to) {
  for (const char* key : kQuantizationKeys) model.erase(key);
  model.erase("expert_dtype");
  for (const char* key : {"dtype", "torch_dtype"}) {
    if (to.scaled() || !model.contains(key)) continue;
    model[key] = to == f32 ? "float32" : to == f16 ? "float16" : "bfloat16";
  }
}

}  // namespace

struct Config::Stored {
  JsonText text;
  Json root;

  explicit Stored(const fs::path& path) : text(path), root(text.parse<Json>()) {}
};

Config::Config(const fs::path& folder) {
  if (const fs::path path = folder / kModelOptConfigName; is_there(path)) {
    SchemeReader(path, blocks_).read(at(Stored(path).root, "quantization"));
  }
  const fs::path path = folder / kConfigName;
  if (!is_there(path)) return;
  stored_ = std::make_shared<const Stored>(path);
  model_type_ = text_at(stored_->root, "model_type");
  has_submodels_ = at(stored_->root, "text_config").is_object() ||
                   at(stored_->root, "vision_config").is_object();
  each_model(stored_->root, [&](const Json& model) {
    for (const char* key : kQuantizationKeys) SchemeReader(path, blocks_).read(at(model, key));
  });
}

std::string Config::text_for(const Format& to, const std::vector<std::string>& left_alone) const {
  Json root = stored_->root;
  if (!to.scaled() && !root.contains("dtype")) root.emplace("torch_dtype", nullptr);
  each_model(root, [&](Json& model) { make_plain(model, to); });
  if (to.scaled()) root[kQuantizationKeys.front()] = scheme_for(to, left_alone);
  return stored_->text.restore(root.dump(2)) + '\n';
}

}  // namespace blockjit::checkpoint
