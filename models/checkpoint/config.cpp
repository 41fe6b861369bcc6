#include "models/checkpoint/config.hpp"

#include <algorithm>
#include <array>

#include "codegen/fail.hpp"
#include "codegen/sizes.hpp"
#include "models/checkpoint/json_lookup.hpp"
#include "models/checkpoint/json_text.hpp"
#include "models/checkpoint/named_file.hpp"

namespace blockjit::checkpoint {
namespace {

namespace fs = std::filesystem;

/// compressed-tensors once used the second.
constexpr std::array kQuantizationKeys{"quantization_config", "compression_config"};
constexpr std::array kParamsKeys{"quantization", "quantization_config"};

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

/// Other programs keep files of this name too, which need not even be JSON.
bool is_mistral_params(const fs::path& path) {
  constexpr std::int64_t kLargest = 1 << 20;
  if (!is_there(path)) return false;
  const std::string text = NamedFile::to_read(path).read_start(kLargest);
  return text.find(R"("dim")") != std::string::npos ||
         text.find("qformat_weight") != std::string::npos;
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
  Json root;

  explicit Stored(const fs::path& path) : root(read_json(path)) {}
  explicit Stored(Json parsed) : root(std::move(parsed)) {}

  static const Json& value(const Stored* stored, const char* key) {
    static const Json kNull;
    if (stored == nullptr) return kNull;
    const Json& own = at(stored->root, key);
    return own.is_null() ? at(at(stored->root, "text_config"), key) : own;
  }
};

Config::Config(const fs::path& folder, const fs::path& name) : path_((folder / name).string()) {
  for (const char* file : kSchemeFileNames) {
    const fs::path path = folder / file;
    if (!is_there(path)) continue;
    const Stored stored(path);
    scheme_.read(stored.root, path);
    scheme_.read(at(stored.root, "quantization"), path);
  }
  if (const fs::path path = folder / kParamsName; is_mistral_params(path)) {
    params_ = std::make_shared<const Stored>(path);
    for (const char* key : kParamsKeys) scheme_.read(at(params_->root, key), path);
  }
  if (is_there(path_)) read_model(read_json(path_));
}

Config Config::parse(const std::string& text) {
  Config config;
  config.path_ = kConfigName;
  config.read_model(parse_json(config.path_, text));
  return config;
}

void Config::read_model(Json root) {
  const fs::path path = path_;
  stored_ = std::make_shared<const Stored>(std::move(root));
  model_type_ = text_at(stored_->root, "model_type");
  has_submodels_ = at(stored_->root, "text_config").is_object() ||
                   at(stored_->root, "vision_config").is_object();
  each_model(stored_->root, [&](const Json& model) {
    for (const char* key : kQuantizationKeys) scheme_.read(at(model, key), path);
  });
}

std::vector<Format> Config::weight_formats() const {
  std::vector<Format> formats = scheme_.weights;
  // DeepSeek-V4's FP8 has E8M0 scales, and that of its base models f32 ones.
  if (model_type_ == "deepseek_v4" && formats == std::vector{fp8_block(128, 128)})
    formats.push_back(formats.front().with_scale_type(e8m0));
  // Qwen's own FP8 has scales in the model's dtype, and other tools give the same models f32 ones.
  if (!scheme_.has_model_scales && !model_type_.starts_with("qwen")) return formats;
  for (const Format& format : scheme_.weights) {
    if (format.scale_type() == f32 && dtype() != f32)
      formats.push_back(format.with_scale_type(dtype()));
  }
  return formats;
}

DType Config::dtype() const {
  for (const char* key : {"dtype", "torch_dtype"}) {
    const Json& name = Stored::value(stored_.get(), key);
    if (name == "float16") return f16;
    if (name == "float32") return f32;
    if (name == "bfloat16") break;
  }
  return bf16;
}

std::optional<std::int64_t> Config::size(const char* key) const {
  const Json& value = Stored::value(stored_.get(), key);
  if (value.is_null()) return std::nullopt;
  if (value.is_number_unsigned() && value <= kMaxK) return value;
  fail(ErrorCode::bad_file, "{}: {} must be a whole number from 0 to {}", path_, key, kMaxK);
}

std::int64_t Config::size_or_zero(const char* key) const {
  return extent_of(Stored::value(stored_.get(), key)).value_or(0);
}

std::int64_t Config::head_size_in_params() const {
  const auto size = [&](const char* key) { return extent_of(Stored::value(params_.get(), key)); };
  return size("head_dim").value_or(size("dim").value_or(0) / size("n_heads").value_or(1));
}

std::optional<double> Config::number(const char* key) const {
  const Json& value = Stored::value(stored_.get(), key);
  return value.is_number() ? std::optional(value.get<double>()) : std::nullopt;
}

bool Config::flag(const char* key) const {
  const Json& value = Stored::value(stored_.get(), key);
  return value == true || (value.is_array() && !value.empty());
}

std::string Config::text(const char* key) const {
  const Json& value = Stored::value(stored_.get(), key);
  return value.is_string() ? value.get<std::string>() : "";
}

std::string Config::params_for(const Json& entry) const {
  if (params_ == nullptr) return {};
  Json root = params_->root;
  std::size_t removed = 0;
  for (const char* key : kParamsKeys) removed += root.erase(key);
  if (removed == 0 && entry.is_null()) return {};
  if (!entry.is_null()) root[kQuantizationKeys.front()] = entry;
  return json_text(root);
}

std::string Config::text_for(const Format& to, const Json& entry) const {
  Json root = stored_->root;
  if (!to.scaled() && !root.contains("dtype")) root.emplace("torch_dtype", nullptr);
  each_model(root, [&](Json& model) { make_plain(model, to); });
  if (!entry.is_null()) root[kQuantizationKeys.front()] = entry;
  return json_text(root);
}

}  // namespace blockjit::checkpoint
