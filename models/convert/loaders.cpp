#include "models/convert/loaders.hpp"

#include <fmt/ranges.h>

#include <map>
#include <set>
#include <unordered_set>
#include <utility>

#include "codegen/text.hpp"
#include "models/checkpoint/json_lookup.hpp"
#include "models/checkpoint/stack_order.hpp"
#include "models/convert/experts.hpp"
#include "models/convert/model_types.hpp"
#include "models/convert/selection.hpp"

namespace blockjit::conversion {
namespace {

using checkpoint::Json;
using Layer = ConvertReport::Layer;
using Names = std::set<std::string>;

/// A head that is tied to the embedding has no weight in the file, but is still a module. It may
/// have left its bias, beside it or in the module that holds it.
Names tied_heads(const checkpoint::Contents& source, const ConvertReport& report) {
  constexpr std::string_view kBias = ".bias";
  Names heads{std::string(head_of(source.config.model_type()))};
  std::set<checkpoint::Shape> one_for_each_token{{source.config.size_or_zero("vocab_size")}};
  for (const Layer& layer : report.layers) {
    if (layer.left_alone == kEmbedding) one_for_each_token.insert({layer.source.n});
  }
  for (const auto& [name, tensor] : source.shards.tensors) {
    if (!name.ends_with(kBias) || !one_for_each_token.contains(tensor.header.shape)) continue;
    const std::string module(name.substr(0, name.size() - kBias.size()));
    if (source.shards.find(module + ".weight") != nullptr) continue;
    const auto next = source.layers.lower_bound(module + '.');
    const bool holds_layers = next != source.layers.end() && next->first.starts_with(module + '.');
    heads.insert(holds_layers ? module + ".decoder" : module);
  }
  return heads;
}

/// Loaders make one module of all the experts in a block, and ask whether that is quantized. They
/// call it "experts" even if the file does not, as with Granite's `input_linear`.
Names plain_expert_modules(const checkpoint::Contents& source, const ConvertReport& report) {
  Names modules;
  for (const auto& [name, tensor] : source.shards.tensors) modules.emplace(experts_module_of(name));
  for (const Layer& layer : report.layers) {
    if (layer.source.experts && !layer.left_alone.empty() &&
        experts_module_of(layer.name).empty()) {
      modules.insert(fmt::format("{}experts", checkpoint::parent_of(layer.name)));
    }
  }
  for (const Layer& layer : report.layers) {
    if (layer.left_alone.empty()) modules.erase(std::string(experts_module_of(layer.name)));
  }
  modules.erase("");
  return modules;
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

/// The patterns that compressed-tensors needs beside plain names. transformers does not rename its
/// list as it does the modules, and vLLM asks for an expert's layer in place of their module.
Names patterns_for(const Names& modules, const ConvertReport& report) {
  // Each run of parts in a quantized layer's name, since a pattern must match none of them.
  std::unordered_set<std::string> quantized;
  for (const Layer& layer : report.layers) {
    if (!layer.left_alone.empty()) continue;
    const std::string name = lasting_part(layer.name);
    for (std::size_t end = name.find('.', 1); end != std::string::npos;
         end = name.find('.', end + 1)) {
      for (std::size_t start = 0; start < end; start = name.find('.', start + 1)) {
        quantized.insert(name.substr(start, end + 1 - start));
      }
    }
  }
  Names patterns;
  for (const std::string& module : modules) {
    const std::string lasting = lasting_part(module);
    if (lasting.size() > 2 && !quantized.contains(lasting)) patterns.insert(pattern_of(lasting));
  }
  return patterns;
}

/// vLLM renames the tensors of a model that has Mistral's own names, but not the modules in its
/// config. These are its names for those of `modules` that are in a numbered block.
Names mistral_modules_in_vllm(const Names& modules) {
  const std::map<std::string_view, std::string_view> renamed{
      {"attention", "self_attn"}, {"wq", "q_proj"},
      {"wk", "k_proj"},           {"wv", "v_proj"},
      {"wo", "o_proj"},           {"wq_a", "q_a_proj"},
      {"wq_b", "q_b_proj"},       {"wkv_a_with_mqa", "kv_a_proj_with_mqa"},
      {"wkv_b", "kv_b_proj"},     {"feed_forward", "mlp"},
      {"experts", "mlp.experts"}, {"shared_experts", "mlp.shared_experts"},
      {"w1", "gate_proj"},        {"w2", "down_proj"},
      {"w3", "up_proj"}};
  Names names;
  for (const std::string& module : modules) {
    if (!module.starts_with("layers.")) continue;
    std::vector<std::string_view> parts = split(module, '.');
    for (std::string_view& part : parts) {
      if (const auto found = renamed.find(part); found != renamed.end()) part = found->second;
    }
    // The second is for a model that also takes images or sound.
    for (const char* root : {"model", "language_model.model"}) {
      names.insert(fmt::format("{}.{}", root, fmt::join(parts, ".")));
    }
  }
  return names;
}

/// With no index, vLLM loads every safetensors file in the folder, such as one that holds a
/// prediction layer. Those that are copied are not quantized.
Names modules_in_side_files(const SideFiles& side_files, const ConvertReport& report) {
  Names modules;
  for (const std::string& weight : side_files.matrices) {
    const std::string_view experts = experts_module_of(weight);
    if (!experts.empty()) modules.emplace(experts);
    if (weight.ends_with(".weight")) modules.insert(weight.substr(0, weight.rfind('.')));
  }
  for (const Layer& layer : report.layers) {
    if (!layer.left_alone.empty()) continue;
    modules.erase(std::string(experts_module_of(layer.name)));
    // transformers would leave alone any layer whose name ends with one of these.
    for (std::size_t start = 0; start < layer.name.size() && !modules.empty(); ++start) {
      modules.erase(layer.name.substr(start));
    }
  }
  return modules;
}

Names modules_left_alone(const checkpoint::Contents& source, const ConvertReport& report,
                         const OutputLayout& layout) {
  const Names experts = plain_expert_modules(source, report);
  Names modules = experts;
  for (const Layer& layer : report.layers) {
    const bool is_parameter = layer.source.weight == layer.name;
    const bool is_covered =
        is_parameter && experts.contains(std::string(experts_module_of(layer.name)));
    if (!layer.left_alone.empty() && !is_covered) modules.insert(layer.name);
  }
  if (source.config.has_params()) modules.merge(mistral_modules_in_vllm(modules));
  if (layout.kind == OutputLayout::Kind::compressed_tensors) {
    const Names& renamed = source.config.has_submodels() ? modules : experts;
    if (!renamed.empty()) modules.merge(patterns_for(renamed, report));
  }
  modules.merge(tied_heads(source, report));
  return modules;
}

Json compressed_weights(const Format& to) {
  Json weights{{"num_bits", to.element() == e4m3 ? 8 : 4},
               {"type", "float"},
               {"symmetric", true},
               {"dynamic", false}};
  if (to.element() == e4m3) {
    weights["strategy"] = "block";
    weights["block_structure"] = {to.block_rows(), to.block_cols()};
  } else {
    weights["strategy"] = to == nvfp4 ? "tensor_group" : "group";
    weights["group_size"] = to.block_cols();
    weights["scale_dtype"] = to == nvfp4 ? "torch.float8_e4m3fn" : "torch.uint8";
  }
  return weights;
}

}  // namespace

Json config_entry(const checkpoint::Contents& source, const ConvertReport& report, const Format& to,
                  const OutputLayout& layout, const SideFiles& side_files) {
  Names left_alone = modules_left_alone(source, report, layout);
  left_alone.merge(modules_in_side_files(side_files, report));
  if (layout.kind == OutputLayout::Kind::deepseek) {
    return {{"quant_method", "fp8"},
            {"fmt", "e4m3"},
            {"activation_scheme", "dynamic"},
            {"weight_block_size", {to.block_rows(), to.block_cols()}},
            {"modules_to_not_convert", left_alone}};
  }
  if (layout.kind == OutputLayout::Kind::gpt_oss)
    return {{"quant_method", "mxfp4"}, {"modules_to_not_convert", left_alone}};
  if (layout.kind == OutputLayout::Kind::modelopt) {
    Json entry{{"quant_method", "modelopt"},
               {"quant_algo", to == nvfp4 ? "W4A16_NVFP4" : "W4A16_MXFP4"},
               {"group_size", to.block_cols()},
               {"ignore", left_alone}};
    if (to.element() != e4m3) return entry;
    // transformers passes over a method that it does not know, and would take FP8 codes for the
    // weights. It raises if there is no method. FP4's shapes already make it raise.
    entry.erase("quant_method");
    entry["quant_algo"] = "FP8_PB_WO";
    return entry;
  }
  const std::string format =
      to.element() == e4m3 ? "float-quantized" : to_string(to) + "-pack-quantized";
  const Json group{{"targets", Json::array({"Linear"})},
                   {"format", format},
                   {"weights", compressed_weights(to)},
                   {"input_activations", nullptr}};
  // With "dequantize", transformers goes by the tensors that each layer has. Without it, it goes by
  // the list, which misses every module that it renames, and gives those random weights.
  return {{"quant_method", "compressed-tensors"},
          {"dequantize", true},
          {"format", format},
          {"quantization_status", "compressed"},
          {"config_groups", {{"group_0", group}}},
          {"ignore", left_alone}};
}

}  // namespace blockjit::conversion
