#include "models/specs/experts.hpp"

#include <algorithm>
#include <map>

#include "codegen/sizes.hpp"
#include "codegen/text.hpp"

namespace blockjit::model {
namespace {

/// A layer's module of experts, and its number there.
std::optional<std::pair<std::string_view, std::int64_t>> place_of(std::string_view name) {
  const std::vector<std::string_view> parts = split(name, '.');
  const std::size_t count = parts.size();
  if (count < 3 || parts[count - 3] != "experts") return std::nullopt;
  const std::optional<std::int64_t> number = parse_integer(parts[count - 2]);
  if (!number || *number < 0 || *number >= kMaxGroups) return std::nullopt;
  return std::pair(name.substr(0, parts[count - 2].data() - name.data()), *number);
}

/// By transformers' names.
std::optional<Gate> gate_named(const std::string& activation) {
  if (activation.empty() || activation == "silu" || activation == "swish") return Gate::silu;
  if (activation == "gelu" || activation == "gelu_python") return Gate::gelu;
  if (activation.starts_with("gelu_")) return Gate::gelu_tanh;
  return std::nullopt;
}

}  // namespace

void count_numbered_experts(std::vector<Layer>& layers) {
  std::map<std::string_view, std::int64_t> counts;
  for (const Layer& layer : layers) {
    if (const auto place = place_of(layer.name))
      counts[place->first] = std::max(counts[place->first], place->second + 1);
  }
  for (Layer& layer : layers) {
    if (const auto place = place_of(layer.name)) layer.experts = counts.at(place->first);
  }
}

std::optional<ExpertsSpec> routing_and_gate(const checkpoint::Config& config,
                                            const Layer& gate_up) {
  constexpr double kGptOssLimit = 7;
  const std::string activation = config.text("hidden_activation");
  const std::optional<Gate> gate =
      gate_up.is_interleaved
          ? Gate::gpt_oss
          : gate_named(activation.empty() ? config.text("hidden_act") : activation);
  if (!gate) return std::nullopt;
  // No binary depends on `top_k`, so any will do for a config that has another name for it.
  ExpertsSpec spec{.top_k = std::max<std::int64_t>(config.size_or_zero("num_experts_per_tok"), 1),
                   .gate = *gate};
  const double limit = config.number("swiglu_limit").value_or(0);
  if (limit > 0 && (*gate != Gate::gpt_oss || limit != kGptOssLimit))
    spec.limit = static_cast<float>(limit);
  return spec;
}

}  // namespace blockjit::model
