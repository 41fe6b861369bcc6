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

/// As the unquantized tensor has them.
checkpoint::StackOrders::Stack sides_of(const std::string& name, const StoredLayer& stack) {
  const bool swaps = stack.is_plain_transposed();
  return {name, stack.shape[0], swaps ? stack.k() : stack.n(), swaps ? stack.n() : stack.k(),
          stack.bias};
}

checkpoint::StackOrders orders_of(const checkpoint::Contents& source,
                                  const checkpoint::StoredLayers& plain) {
  std::vector<checkpoint::StackOrders::Stack> shapes;
  for (const checkpoint::StoredLayers* kind : {&source.layers, &plain}) {
    for (const auto& [name, layer] : *kind) {
      if (layer.shape.size() == 3) shapes.push_back(sides_of(name, layer));
    }
  }
  return {shapes, source.config};
}

}  // namespace

checkpoint::StoredLayers plain_stacks(const checkpoint::Contents& source) {
  checkpoint::StoredLayers stacks;
  for (const auto& [whole, tensor] : source.shards.tensors) {
    if (!is_stack(tensor, source.config)) continue;
    const checkpoint::Family& family = whole.ends_with(checkpoint::kDeepSeekV3.plain)
                                           ? checkpoint::kDeepSeekV3
                                           : checkpoint::kStackedExperts;
    const std::string name(whole.substr(0, whole.size() - family.plain.size()));
    stacks[name] = {.family = &family,
                    .format = dtype_named(tensor.header.dtype).value_or(f32),
                    .shape = tensor.header.shape,
                    .codes = &tensor,
                    .bias = source.shards.find(name + std::string(family.bias))};
  }
  const checkpoint::StackOrders orders = orders_of(source, stacks);
  for (auto& [name, stack] : stacks) {
    if (orders.is_transposed(name) == true) stack.transpose();
  }
  return stacks;
}

std::set<std::string> stacks_of_unknown_order(const checkpoint::Contents& source,
                                              const checkpoint::StoredLayers& plain) {
  const checkpoint::StackOrders orders = orders_of(source, plain);
  std::set<std::string> names;
  for (const checkpoint::StoredLayers* kind : {&source.layers, &plain}) {
    for (const auto& [name, layer] : *kind) {
      if (layer.is_stack() && !orders.is_transposed(name)) names.insert(name);
    }
  }
  return names;
}

// Qwen publishes these models with stacks in bf16 and with numbered experts in FP8, so loaders take
// both forms.
bool is_unstacked(const std::string& name, const Checkpoint::Layer& layer, const Config& config) {
  const std::string& type = config.model_type();
  return layer.experts && !layer.transposed && !layer.format.scaled() && type.starts_with("qwen") &&
         !type.starts_with("qwen3_vl") &&
         (name.ends_with(".mlp.experts.gate_up_proj") || name.ends_with(".mlp.experts.down_proj"));
}

std::vector<std::string> unstacked_names(const std::string& name, const StoredLayer& stack,
                                         const Config& config) {
  std::vector<std::string> names;
  if (!is_unstacked(name, stack.summary(name), config)) return names;
  const bool is_pair = name.ends_with("gate_up_proj");
  if (is_pair && stack.n() % 2 != 0) {
    fail(ErrorCode::bad_file, "{} has {}, which gate and up cannot share", stack.codes->where(),
         counted(stack.n(), "row"));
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
