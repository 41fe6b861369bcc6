#include "runtime/convert/loaders.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>
#include <utility>

#include "codegen/text.hpp"
#include "runtime/checkpoint/json_lookup.hpp"

namespace blockjit::conversion {
namespace {

using checkpoint::Json;
using Layer = ConvertReport::Layer;

/// A head that is tied to the embedding has no tensor, but is still a module.
std::string tied_head_of(const checkpoint::Contents& source) {
  if (source.shards.find("cls.predictions.bias") != nullptr) return "cls.predictions.decoder";
  return source.config.model_type() == "whisper" ? "proj_out" : "lm_head";
}

/// transformers adds, moves and drops the parts "model" and "vision_model" as it loads. This is
/// the rest, with a dot at each end.
std::string lasting_part(const std::string& name) {
  std::vector<std::string_view> parts = split(name, '.');
  std::erase(parts, "model");
  std::erase(parts, "vision_model");
  return fmt::format(".{}.", fmt::join(parts, "."));
}

/// compressed-tensors' pattern for a module under any of those names, and for all that it holds.
std::string pattern_of(std::string_view lasting) {
  std::string pattern = R"(re:(.*\.)?)";
  bool is_first_gap = true;
  for (const char c : lasting.substr(1, lasting.size() - 2)) {
    if (std::string_view(R"(\.^$*+?()[]{}|)").find(c) != std::string_view::npos) pattern += '\\';
    pattern += c;
    if (c == '.' && std::exchange(is_first_gap, false)) pattern += R"(((vision_)?model\.)*)";
  }
  return pattern + R"((\..*)?$)";
}

}  // namespace

std::vector<std::string> modules_left_alone(const checkpoint::Contents& source,
                                            const ConvertReport& report, const Format& to) {
  std::set<std::string> modules{tied_head_of(source)};
  std::set<std::string> renamed;
  std::string quantized;
  for (const Layer& layer : report.layers) {
    if (layer.left_alone.empty()) {
      quantized += lasting_part(layer.name) + '\n';
      continue;
    }
    const bool is_stack = layer.source.experts.has_value();
    const std::string module = is_stack ? layer.name.substr(0, layer.name.rfind('.')) : layer.name;
    modules.insert(module);
    if (source.config.has_submodels()) renamed.insert(lasting_part(module));
  }
  // transformers follows its own renaming for FP8, but not for compressed-tensors.
  for (const std::string& lasting : renamed) {
    if (to.element() == e2m1 && lasting.size() > 2 &&
        quantized.find(lasting) == std::string::npos) {
      modules.insert(pattern_of(lasting));
    }
  }
  return {modules.begin(), modules.end()};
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

std::vector<std::string> loader_warnings(const ConvertReport& report, const Format& to) {
  for (const Layer& layer : report.layers) {
    const bool is_quantized = layer.left_alone.empty();
    const bool is_ragged =
        layer.source.n % to.block_rows() != 0 || layer.source.k % to.block_cols() != 0;
    const bool is_expert = layer.name.find(".experts.") != std::string::npos;
    std::string_view fault;
    if (is_quantized && is_ragged) fault = "has sides that do not divide by 128";
    if (is_expert && is_quantized && to == nvfp4)
      fault = "is an expert, whose global scale it drops";
    if (is_expert && !is_quantized && to.element() == e2m1)
      fault = "is an expert that is left alone";
    if (fault.empty()) continue;
    return {
        fmt::format("transformers 5.27 may misread this output unless it is converted back to "
                    "bf16, as {} {}",
                    quote(layer.name), fault)};
  }
  return {};
}

}  // namespace blockjit::conversion
