#include "models/convert/experts.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "codegen/fail.hpp"
#include "codegen/sizes.hpp"
#include "codegen/text.hpp"
#include "models/checkpoint/stack_order.hpp"

namespace blockjit::conversion {
namespace {

using checkpoint::Config;
using checkpoint::StoredLayer;

constexpr std::string_view kExperts = ".experts.";

/// Convolutions and tables of positions have three sides too.
bool is_stack(const checkpoint::StoredTensor& tensor, const Config& config) {
  const checkpoint::Shape& shape = tensor.header.shape;
  if (shape.size() != 3 || !tensor.holds_floats() || tensor.elements() == 0) return false;
  if (shape[1] == 1 || shape[2] == 1 || tensor.name.find("conv") != std::string::npos) return false;
  const auto counts_it = [&](const char* key) { return config.size_or_zero(key) == shape[0]; };
  return tensor.name.find("experts") != std::string::npos ||
         tensor.name.find("moe") != std::string::npos ||
         std::ranges::any_of(
             std::array{"num_local_experts", "num_experts", "n_routed_experts", "moe_num_experts"},
             counts_it);
}

/// Qwen publishes these models with stacks in bf16 and with numbered experts in FP8, so loaders
/// take both forms.
bool takes_numbered_experts(const std::string& name, const Config& config) {
  const std::string& type = config.model_type();
  return type.starts_with("qwen") && !type.starts_with("qwen3_vl") &&
         (name.ends_with(".mlp.experts.gate_up_proj") || name.ends_with(".mlp.experts.down_proj"));
}

}  // namespace

checkpoint::StoredLayers plain_stacks(const checkpoint::Contents& source) {
  checkpoint::StoredLayers stacks;
  std::vector<checkpoint::StackOrders::Stack> shapes;
  for (const auto& [whole, tensor] : source.shards.tensors) {
    if (!is_stack(tensor, source.config)) continue;
    const checkpoint::Family& family = whole.ends_with(checkpoint::kDeepSeekV3.plain)
                                           ? checkpoint::kDeepSeekV3
                                           : checkpoint::kStackedExperts;
    const std::string name(whole.substr(0, whole.size() - family.plain.size()));
    const checkpoint::Shape& shape = tensor.header.shape;
    stacks[name] = {.family = &family,
                    .format = dtype_named(tensor.header.dtype).value_or(f32),
                    .shape = shape,
                    .codes = &tensor};
    shapes.push_back(
        {name, shape[0], shape[1], shape[2], source.shards.find(name + std::string(family.bias))});
  }
  const checkpoint::StackOrders orders(shapes, source.config);
  for (auto& [name, stack] : stacks) {
    if (orders.is_transposed(name) != true) continue;
    std::swap(stack.shape[1], stack.shape[2]);
    stack.arrangement.transposed = true;
  }
  return stacks;
}

std::string reason_to_leave_stack(const std::string& name, const StoredLayer& stack,
                                  const Config& config, const Format& to) {
  if (stack.arrangement.transposed) return "stacked and transposed";
  if (is_fp4(to.element())) return "stacked experts, which compressed-tensors' layout lacks";
  if (takes_numbered_experts(name, config)) return {};
  // With no GPU, transformers loads an FP8 stack's codes and passes over its scales. It loads no
  // model that lacks a type.
  if (config.model_type().empty() && name.ends_with("_proj")) return {};
  return "stacked experts, whose scales a loader would drop";
}

std::vector<std::string> unstacked_names(const std::string& name, const StoredLayer& stack,
                                         const Config& config) {
  std::vector<std::string> names;
  if (!stack.is_stack() || !takes_numbered_experts(name, config)) return names;
  const bool is_pair = name.ends_with("gate_up_proj");
  if (is_pair && stack.n() % 2 != 0) {
    fail(ErrorCode::bad_file, "{} has {} rows, which gate and up cannot share",
         stack.codes->where(), stack.n());
  }
  const auto parts = is_pair ? std::vector{"gate_proj", "up_proj"} : std::vector{"down_proj"};
  for (std::int64_t expert = 0; expert < stack.matrices(); ++expert) {
    for (const char* part : parts) {
      names.push_back(fmt::format("{}{}.{}", checkpoint::parent_of(name), expert, part));
    }
  }
  return names;
}

std::string_view experts_module_of(std::string_view name) {
  const std::size_t at = name.find(kExperts);
  return at == std::string_view::npos ? "" : name.substr(0, at + kExperts.size() - 1);
}

bool is_numbered_expert(std::string_view name) {
  const std::string_view module = experts_module_of(name);
  return !module.empty() && parse_integer(split(name.substr(module.size() + 1), '.').front());
}

}  // namespace blockjit::conversion
