#include "models/convert/selection.hpp"

#include <fmt/format.h>
#include <fnmatch.h>

#include <algorithm>

#include "codegen/sizes.hpp"
#include "codegen/text.hpp"
#include "models/checkpoint/stack_order.hpp"
#include "models/convert/model_types.hpp"

namespace blockjit::conversion {
namespace {

using checkpoint::Contents;
using checkpoint::parent_of;
using checkpoint::StoredLayer;
using Names = std::initializer_list<std::string_view>;

std::string_view last_part(std::string_view name) { return name.substr(name.rfind('.') + 1); }

bool is_among(std::string_view name, Names names) { return std::ranges::count(names, name) != 0; }

bool holds_any(std::string_view name, Names parts) {
  return std::ranges::any_of(
      parts, [&](std::string_view part) { return name.find(part) != std::string_view::npos; });
}

std::string_view role_by_name(const std::string& name) {
  const std::string_view last = last_part(name);
  if (holds_any(name, {"lm_head", "predictions.decoder"}) || name == "proj_out" ||
      is_among(last, {"output", "head", "embed_out", "score", "classifier"})) {
    return "output head";
  }
  if (holds_any("." + name, {".emb", "_emb", "relative_attention_bias"}) ||
      is_among(last, {"wte", "wpe", "shared", "bias_values"}) || last.ends_with("_token") ||
      last.ends_with("_resolution")) {
    return kEmbedding;
  }
  if (holds_any(last, {"norm"})) return "norm";
  if (holds_any(name, {"router"}) || is_among(last, {"gate", "wg", "shared_expert_gate"})) {
    return "router";
  }
  return {};
}

/// An embedding or a head of any name has a row for each token, and is in no numbered block.
bool has_a_row_for_each_token(const std::string& name, const StoredLayer& layer,
                              const checkpoint::Config& config) {
  const auto is_number = [](std::string_view part) { return parse_integer(part).has_value(); };
  return std::ranges::none_of(split(name, '.'), is_number) &&
         layer.n() == config.size_or_zero("vocab_size") &&
         layer.n() != config.size_or_zero("hidden_size");
}

/// transformers casts these weights to f32, or multiplies by them outside their own module. Either
/// way it would take the codes for the values. It also fails to find the scales of a module that
/// has "weight" in its own name.
bool is_used_without_its_scales(const std::string& name, const Contents& source) {
  const std::string_view last = last_part(name);
  if (last == "wo") {
    return is_among(source.config.model_type(), {"t5", "mt5", "umt5", "udop", "pop2piano"});
  }
  if (last == "out_proj") {  // Of torch.nn.MultiheadAttention.
    return source.shards.find(fmt::format("{}in_proj_weight", parent_of(name))) != nullptr;
  }
  return last == "forget_gate_proj" ||
         holds_any("." + name, {"weight", ".compressor.", ".qformer.", "message_gate"});
}

/// Under Mistral's own names, vLLM reorders the rows within each head of q and k for its rotary
/// embedding. It moves neither FP4's codes nor any block scales, so only an FP8 block that holds
/// whole heads survives. v is fused with them, and must have their format.
bool is_reordered_without_its_scales(const std::string& name, const checkpoint::Config& config,
                                     const Format& to) {
  if (!config.has_params() || !name.starts_with("layers.")) return false;
  if (!is_among(last_part(name), {"wq", "wk", "wv"})) return false;
  const std::int64_t head = config.head_size_in_params();
  return head == 0 || to.block_rows() % head != 0;
}

}  // namespace

std::string reason_to_leave(const std::string& name, const StoredLayer& layer,
                            const Contents& source, const ConvertOptions& options) {
  if (const std::string_view role = role_by_name(name); !role.empty()) return std::string(role);
  if (has_a_row_for_each_token(name, layer, source.config)) return "embedding or output head";
  for (const std::string& glob : options.skip) {
    if (matches(glob, name, layer)) return "skipped";
  }
  if (!layer.arrangement.transposed &&
      is_among(source.config.model_type(),
               {"gpt2", "openai-gpt", "imagegpt", "decision_transformer", "clvp"})) {
    return "no shape shows whether it is stored transposed, as Conv1D";
  }
  if (is_used_without_its_scales(name, source)) return "used unscaled by the model's code";
  if (is_reordered_without_its_scales(name, source.config, options.to) ||
      is_rearranged_unscaled(source.config.model_type(), last_part(name))) {
    return "rearranged without its scales by a loader";
  }
  if (layer.shape.size() < 2 || layer.shape.size() > 3 || layer.codes->elements() == 0)
    return "no matrix";
  if (layer.has_crosswise_blocks) return "blocks along its outputs";
  if (is_fp4(options.to.element()) && layer.k() % options.to.block_cols() != 0) {
    return fmt::format("k is not a multiple of {}", options.to.block_cols());
  }
  return {};
}

bool matches(const std::string& glob, const std::string& name, const StoredLayer& layer) {
  return ::fnmatch(glob.c_str(), name.c_str(), 0) == 0 ||
         ::fnmatch(glob.c_str(), layer.codes->name.c_str(), 0) == 0 ||
         ::fnmatch((glob + ".*").c_str(), name.c_str(), 0) == 0;
}

std::string fusion_group(const std::string& name, const StoredLayer& layer) {
  // These take the result of their siblings, so they cannot run in one GEMM with them.
  if (is_among(last_part(name), {"o_proj", "out_proj", "wo", "down_proj"})) return name;
  const std::string group = fmt::format("{}* with k={}", parent_of(name), layer.k());
  return layer.is_stack() ? fmt::format("{} for {} experts", group, layer.matrices()) : group;
}

}  // namespace blockjit::conversion
