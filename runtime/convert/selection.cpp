#include "runtime/convert/selection.hpp"

#include <fmt/format.h>
#include <fnmatch.h>

#include <algorithm>

#include "codegen/sizes.hpp"
#include "runtime/checkpoint/safetensors_header.hpp"

namespace blockjit::conversion {
namespace {

using Names = std::initializer_list<std::string_view>;

std::string_view last_part(std::string_view name) { return name.substr(name.rfind('.') + 1); }

bool is_among(std::string_view name, Names names) { return std::ranges::count(names, name) != 0; }

bool holds_any(std::string_view name, Names parts) {
  return std::ranges::any_of(
      parts, [&](std::string_view part) { return name.find(part) != std::string_view::npos; });
}

std::string_view role_of(const std::string& name) {
  const std::string_view last = last_part(name);
  if (holds_any(name, {"lm_head", "predictions.decoder"}) || name == "proj_out" ||
      is_among(last, {"output", "head", "embed_out", "score", "classifier"})) {
    return "output head";
  }
  if (holds_any("." + name, {".emb", "_emb", "relative_attention_bias"}) ||
      is_among(last, {"wte", "wpe", "shared"})) {
    return "embedding";
  }
  if (holds_any(last, {"norm"})) return "norm";
  if (holds_any(name, {"router"}) || is_among(last, {"gate", "wg", "shared_expert_gate"})) {
    return "router";
  }
  return {};
}

/// gpt-oss and Llama 4 stack their experts as [E,K,N]. Gate and up together are twice as wide as
/// down's input, which tells the two ways apart.
bool is_transposed_stack(const std::string& name, const checkpoint::Shards& shards) {
  const std::string module = name.substr(0, name.rfind('.') + 1);
  const checkpoint::StoredTensor* const gate_up = shards.find(module + "gate_up_proj");
  const checkpoint::StoredTensor* const down = shards.find(module + "down_proj");
  return gate_up != nullptr && down != nullptr && is_expert_stack(*gate_up) &&
         is_expert_stack(*down) && gate_up->header.shape[1] != 2 * down->header.shape[2];
}

}  // namespace

std::string reason_to_leave(const std::string& name, const checkpoint::StoredLayer& layer,
                            const checkpoint::Contents& source, const ConvertOptions& options) {
  if (const std::string_view role = role_of(name); !role.empty()) return std::string(role);
  for (const std::string& glob : options.skip) {
    if (matches(glob, name, layer)) return "skipped";
  }
  if (is_among(source.config.model_type(), {"gpt2", "openai-gpt", "imagegpt"})) {
    return "stored transposed, as Conv1D";
  }
  if (layer.is_stack() && is_transposed_stack(name, source.shards)) return "stacked and transposed";
  if (options.to.element() != e2m1) return {};
  if (layer.is_stack()) return "stacked experts, which compressed-tensors' layout lacks";
  if (layer.k() % options.to.block_cols() != 0) {
    return fmt::format("k is not a multiple of {}", options.to.block_cols());
  }
  return {};
}

bool matches(const std::string& glob, const std::string& name,
             const checkpoint::StoredLayer& layer) {
  return ::fnmatch(glob.c_str(), name.c_str(), 0) == 0 ||
         ::fnmatch(glob.c_str(), layer.codes->name.c_str(), 0) == 0 ||
         ::fnmatch((glob + ".*").c_str(), name.c_str(), 0) == 0;
}

bool is_expert_stack(const checkpoint::StoredTensor& tensor) {
  return tensor.header.shape.size() == 3 && tensor.elements() != 0 &&
         is_float(dtype_named(tensor.header.dtype).value_or(e2m1)) &&
         holds_any(tensor.name, {"experts."}) && tensor.name.ends_with("_proj");
}

std::string fusion_group(const std::string& name) {
  const std::string_view last = last_part(name);
  for (const Names group : {Names{"q_proj", "k_proj", "v_proj"},
                            {"gate_proj", "up_proj"},
                            {"w1", "w3"},
                            {"q_a_proj", "kv_a_proj_with_mqa"}}) {
    if (is_among(last, group)) {
      return name.substr(0, name.size() - last.size()).append(*group.begin());
    }
  }
  return name;
}

}  // namespace blockjit::conversion
