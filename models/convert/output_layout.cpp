// The faults that are avoided here are those of transformers 5.27. tests/pytorch/test_loaders.py
// has a model for each.

#include "models/convert/output_layout.hpp"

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
    if (!is_fp4(to.element()) || !is_numbered_expert(layer.name)) continue;
    if (!layer.left_alone.empty()) return fmt::format("the plain expert {}", quote(layer.name));
    if (has_global_scale(to)) return fmt::format("the global scale of {}", quote(layer.name));
  }
  return {};
}

}  // namespace

OutputLayout::OutputLayout(const checkpoint::Contents& source, const ConvertReport& report,
                           const Format& to)
    : kind(to.element() == e4m3 ? Kind::deepseek : Kind::compressed_tensors),
      family(to.element() == e4m3 ? &checkpoint::kDeepSeekV3 : &checkpoint::kCompressedFp4) {
  const checkpoint::Config& config = source.config;
  if (config.model_type().empty()) return;  // transformers does not load it at all.
  const std::string fault = fault_as_compressed(config, report, to);
  if (to.element() == e4m3) {
    const std::string_view misread = misread_as_deepseek(source, report, to);
    if (misread.empty()) return;
    if (!fault.empty()) {
      fail(ErrorCode::unsupported,
           "convert: transformers would misread {} in one layout of FP8, and drop {} in the "
           "other. Leave that layer alone with --skip, or choose FP4",
           quote(misread), fault);
    }
    kind = Kind::compressed_tensors;
    family = &checkpoint::kModelOpt;  // The two have the same names for FP8.
  } else if (!fault.empty()) {
    kind = Kind::modelopt;
    family = &checkpoint::kModelOpt;
    warning = fmt::format(
        "transformers refuses this output unless it is converted back to bf16. It has ModelOpt's "
        "layout, because from compressed-tensors' transformers would drop {}",
        fault);
  }
}

}  // namespace blockjit::conversion
