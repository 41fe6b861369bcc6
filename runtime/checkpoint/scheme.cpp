#include "runtime/checkpoint/scheme.hpp"

#include <algorithm>
#include <array>
#include <optional>

#include "codegen/fail.hpp"
#include "codegen/sizes.hpp"
#include "codegen/text.hpp"
#include "runtime/checkpoint/json_lookup.hpp"

namespace blockjit::checkpoint {
namespace {

namespace fs = std::filesystem;

void add_once(std::vector<Format>& formats, const Format& format) {
  if (std::ranges::count(formats, format) == 0) formats.push_back(format);
}

class SchemeReader {
 public:
  SchemeReader(const fs::path& path, Scheme& found) : path_(path.string()), found_(found) {}

  void read(const Json& scheme) {
    if (scheme.is_null()) return;
    if (!scheme.is_object())
      fail(ErrorCode::bad_file, "{}: a quantization entry is no object", path_);
    constexpr std::array<std::string_view, 8> kMethods{
        "",           "fp8",     "mxfp8", "mxfp4", "compressed-tensors", "compressed_tensors",
        "fbgemm_fp8", "modelopt"};
    const std::string method = text_at(scheme, "quant_method");
    if (std::ranges::count(kMethods, lower_case(method)) == 0) reject("quant_method", method);
    read_method(lower_case(method), add_block(scheme, "weight_block_size"));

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
  void read_method(const std::string& method, const std::optional<Format>& block) {
    if (method == "fp8") add_once(found_.weights, block.value_or(fp8_tensor));
    if (method == "fbgemm_fp8") add_once(found_.weights, fp8_row);
    if (method == "mxfp8" || method == "mxfp4") add_once(found_.weights, Format::parse(method));
    if (method.starts_with("compressed")) found_.has_model_scales = true;
  }

  void read_modelopt(const Json& scheme) {
    const std::string algorithm = text_at(scheme, "quant_algo");
    const auto has = [&](const char* part) { return algorithm.find(part) != std::string::npos; };
    const bool is_float = algorithm.empty() || has("FP8") || has("FP4") || has("MIXED");
    if (!is_float || has("AWQ") || has("SVD")) reject("quant_algo", algorithm);
    if (algorithm == "MXFP8") add(fp8_block(1, mxfp8.block_cols()));

    // The first whose name it holds.
    constexpr std::array<std::pair<const char*, Format>, 6> kAlgorithms{
        {{"NVFP4", nvfp4},
         {"MXFP4", mxfp4},
         {"MXFP8", mxfp8},
         {"FP8_PB", fp8_block(128, 128)},
         {"FP8_PER_CHANNEL", fp8_row},
         {"FP8", fp8_tensor}}};
    const auto* named =
        std::ranges::find_if(kAlgorithms, [&](const auto& row) { return has(row.first); });
    if (named != kAlgorithms.end()) add_once(found_.weights, named->second);
  }

  void read_group(const Json& weights) {
    if (const std::string type = text_at(weights, "type"); !type.empty() && type != "float") {
      reject("weights of the type", type);
    }
    if (at(weights, "symmetric") == false) reject("weights that are", "asymmetric");
    std::optional<Format> format = add_block(weights, "block_structure");
    const Json& group = at(weights, "group_size");
    if (at(weights, "num_bits") == 4) format = group == mxfp4.block_cols() ? mxfp4 : nvfp4;
    if (at(weights, "num_bits") == 8 && is_extent(group)) {
      format = add(fp8_block(1, group));
      if (text_at(weights, "scale_dtype").ends_with("uint8"))
        format = format->with_scale_type(e8m0);
    }
    if (weights.is_null()) return;
    add_once(found_.weights,
             format.value_or(text_at(weights, "strategy") == "channel" ? fp8_row : fp8_tensor));
  }

  static bool is_extent(const Json& value) {
    return value.is_number_unsigned() && value >= 1 && value <= kMaxK;
  }

  std::optional<Format> add_block(const Json& scheme, const char* key) {
    Json block = at(scheme, key);
    if (block.is_null()) return std::nullopt;
    if (block.is_string()) {  // Such as "128x128".
      const std::string text = block;
      block = Json::array();
      for (const std::string_view side : split(text, 'x'))
        block.push_back(static_cast<std::uint64_t>(parse_integer(side).value_or(0)));
    }
    if (!block.is_array() || block.size() != 2 || !is_extent(block[0]) || !is_extent(block[1])) {
      fail(ErrorCode::bad_file, "{}: {} must be two sizes, such as [128, 128]", path_, key);
    }
    return add(fp8_block(block[0], block[1]));
  }

  Format add(const Format& block) {
    add_once(found_.blocks, block);
    return block;
  }

  [[noreturn]] void reject(const char* what, const std::string& value) const {
    fail(ErrorCode::unsupported, "{} has {} {}. Only plain FP8 and FP4 weights are supported",
         path_, what, quote(value));
  }

  std::string path_;
  Scheme& found_;
};

}  // namespace

void Scheme::read(const Json& entry, const fs::path& path) {
  SchemeReader(path, *this).read(entry);
}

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

}  // namespace blockjit::checkpoint
