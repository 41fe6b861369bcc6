// The faults that are avoided here are those of transformers 5.27. tests/pytorch/test_loaders.py
// has a model for each.

#include "models/convert/output_layout.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <unordered_set>

#include "codegen/fail.hpp"
#include "codegen/sizes.hpp"
#include "codegen/text.hpp"
#include "models/convert/experts.hpp"
#include "models/convert/model_types.hpp"

namespace blockjit::conversion {
namespace {

using Layer = ConvertReport::Layer;

/// With no GPU, transformers takes a side divided by its number of scales for the block. It raises
/// if that leaves a remainder, but takes 192 for two blocks of 96.
bool suggests_another_block(std::int64_t side, std::int64_t block) {
  return side > block && side % block != 0 && side % ceil_div(side, block) == 0;
}

/// On a GPU, transformers leaves a layer alone if its name only ends with one in the config's list.
bool ends_with_any(std::string_view name, const std::unordered_set<std::string_view>& endings) {
  for (; !name.empty(); name.remove_prefix(1)) {
    if (endings.contains(name)) return true;
  }
  return false;
}

/// The name of a layer or tensor that transformers would misread in DeepSeek's layout, or an empty
/// string.
std::string_view misread_as_deepseek(const checkpoint::Contents& source,
                                     const ConvertReport& report, const Format& to) {
  // It takes a parameter of this name, such as a norm's or a router's, for DeepSeek-V4's scales.
  for (const auto& [name, tensor] : source.shards.tensors) {
    if (name.find(checkpoint::kDeepSeekV4.scales) != std::string_view::npos) return name;
  }
  const std::string& type = source.config.model_type();
  // On a GPU it scales nn.Linear alone and not Falcon's subclass of it, and it rearranges the
  // scales of a layer as if they were its rows.
  const bool misreads_any = type == "falcon" || has_rearranged_layers(type);
  std::unordered_set<std::string_view> left_alone;
  for (const Layer& layer : report.layers) {
    if (!layer.left_alone.empty()) left_alone.insert(layer.name);
  }
  std::map<std::string_view, bool> are_experts_quantized;
  for (const Layer& layer : report.layers) {
    const bool is_quantized = layer.left_alone.empty();
    const bool is_expert = layer.source.experts || is_numbered_expert(layer.name);
    // On a GPU, a module's experts are taken to be all quantized, or none.
    if (is_expert) {
      const auto module =
          are_experts_quantized.try_emplace(experts_module_of(layer.name), is_quantized).first;
      if (module->second != is_quantized) return layer.name;
    }
    if (!is_quantized) continue;
    if (misreads_any || ends_with_any(layer.name, left_alone)) return layer.name;
    // It also joins the scales of an expert's gate and up, as if their blocks were whole.
    const bool is_pair = layer.source.experts && layer.name.ends_with("gate_up_proj");
    const std::int64_t n = is_pair ? layer.source.n / 2 : layer.source.n;
    if ((is_expert && n % to.block_rows() != 0) || suggests_another_block(n, to.block_rows()) ||
        suggests_another_block(layer.source.k, to.block_cols())) {
      return layer.name;
    }
  }
  return {};
}

/// What transformers would get wrong in compressed-tensors' layout, or an empty string.
std::string fault_as_compressed(const checkpoint::Config& config, const ConvertReport& report,
                                const Format& to) {
  for (const Layer& layer : report.layers) {
    if (layer.source.experts && config.model_type().starts_with("llama4")) {
      return fmt::format("the stacked experts {}", quote(layer.name));
    }
    const bool becomes_numbered = layer.source.experts && layer.left_alone.empty();
    if (!is_fp4(to.element()) || !(becomes_numbered || is_numbered_expert(layer.name))) continue;
    if (!layer.left_alone.empty()) return fmt::format("the plain expert {}", quote(layer.name));
    if (has_global_scale(to)) return fmt::format("the global scale of {}", quote(layer.name));
  }
  return {};
}

/// The first that is quantized and stays a stack, or null.
const Layer* quantized_stack(const checkpoint::Config& config, const ConvertReport& report) {
  const auto found = std::ranges::find_if(report.layers, [&](const Layer& layer) {
    return layer.source.experts && layer.left_alone.empty() &&
           !is_unstacked(layer.name, layer.source, config);
  });
  return found == report.layers.end() ? nullptr : &*found;
}

/// The first that is quantized, or null. vLLM transposes the codes of such a layer but not its
/// scales, and raises only if their shape is then wrong. So this throws unless one layer shows it.
const Layer* quantized_conv1d(const ConvertReport& report, const Format& to) {
  const Layer* first = nullptr;
  bool is_misread = false;
  for (const Layer& layer : report.layers) {
    if (layer.source.experts || !layer.source.transposed || !layer.left_alone.empty()) continue;
    if (first == nullptr) first = &layer;
    const ScaleGrid grid(to, layer.source.n, layer.source.k);
    if (grid.rows != grid.cols) return first;
    is_misread = is_misread || grid.rows > 1;
  }
  if (!is_misread) return first;
  fail(ErrorCode::unsupported,
       "convert: each quantized Conv1D layer, such as {}, would have a square grid of scales, "
       "which vLLM would misread with no error. Skip those too, or do not skip c_attn",
       quote(first->name));
}

}  // namespace

bool suits_gpt_oss_layout(const checkpoint::Config& config, const ConvertReport& report,
                          const Format& to) {
  const auto fits = [](const Layer& layer) {
    return !layer.source.experts || (layer.left_alone.empty() && layer.source.transposed &&
                                     layer.source.weight == layer.name);
  };
  return to == mxfp4 && config.model_type() == "gpt_oss" &&
         quantized_stack(config, report) != nullptr && std::ranges::all_of(report.layers, fits);
}

OutputLayout::OutputLayout(const checkpoint::Contents& source, const ConvertReport& report,
                           const Format& to)
    : kind(to.element() == e4m3 ? Kind::deepseek : Kind::compressed_tensors),
      family(to.element() == e4m3 ? &checkpoint::kDeepSeekV3 : &checkpoint::kCompressedFp4) {
  const checkpoint::Config& config = source.config;
  if (suits_gpt_oss_layout(config, report, to)) {
    kind = Kind::gpt_oss;
    family = &checkpoint::kGptOss;
    return;
  }
  // compressed-tensors' layout has no stacks. With no GPU, transformers loads the codes of a stack
  // in DeepSeek's and passes over its scales. It loads no model at all that lacks a type.
  const bool has_type = !config.model_type().empty();
  const Layer* const stack = quantized_stack(config, report);
  std::string dropped;
  if (const Layer* const conv1d = quantized_conv1d(report, to)) {
    dropped = fmt::format("the scales of the Conv1D layer {}", quote(conv1d->name));
  } else if (stack != nullptr && (has_type || kind != Kind::deepseek)) {
    dropped = fmt::format("the scales of the stack {}", quote(stack->name));
  } else {
    if (!has_type || (kind == Kind::deepseek && misread_as_deepseek(source, report, to).empty()))
      return;
    dropped = fault_as_compressed(config, report, to);
  }
  kind = dropped.empty() ? Kind::compressed_tensors : Kind::modelopt;
  // The two have the same names for FP8.
  if (kind == Kind::modelopt || to.element() == e4m3) family = &checkpoint::kModelOpt;
  if (dropped.empty() || !has_type) return;
  warning = fmt::format(
      "transformers refuses this output, but blockjit.nn.load_model and blockjit's vLLM plugin "
      "read it. It has ModelOpt's layout, because from the others transformers would drop {}",
      dropped);
}

const checkpoint::Family& OutputLayout::family_of(const checkpoint::StoredLayer& layer) const {
  if (!layer.family->plain.empty() || kind == Kind::gpt_oss) return *family;
  return kind == Kind::deepseek ? checkpoint::kStackedExperts : checkpoint::kModelOptStack;
}

}  // namespace blockjit::conversion
