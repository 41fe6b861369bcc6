// `plan_quantization`: a `Plan` for tensors that are in no file, told in the public header's terms.

#include <fmt/format.h>

#include <blockjit/convert.hpp>

#include "codegen/fail.hpp"
#include "codegen/text.hpp"
#include "models/checkpoint/json_text.hpp"
#include "models/convert/plan.hpp"

namespace blockjit {
namespace {

using conversion::Item;
using conversion::Plan;

SafetensorsHeader header_of(const std::vector<QuantizationPlan::Tensor>& tensors) {
  SafetensorsHeader header;
  for (const auto& [name, dtype, shape] : tensors) {
    if (dtype.starts_with("F8_") || dtype == "F4") {
      fail(ErrorCode::invalid_argument, "{} is {}, so the model is quantized already", quote(name),
           dtype);
    }
    header.tensors[name] = {.dtype = dtype, .shape = shape};
  }
  return header;
}

/// Adds the item's layer, or each of the numbered experts that it is written as.
void add_layers(const Plan& plan, const Item& item, std::vector<QuantizationPlan::Layer>& layers) {
  const ConvertReport::Layer& entry = plan.report.layers[item.report_index];
  if (item.layer->is_stack() && !entry.source.experts &&
      item.layer->n() % item.to.block_rows() != 0) {
    fail(ErrorCode::unsupported,
         "{} is quantized in slices of {} rows, which only convert can do. Convert the model, or "
         "skip that layer",
         quote(entry.name), item.layer->n());
  }
  const std::int64_t count = item.is_unstacked ? item.layer->matrices() : 1;
  const std::int64_t tensors_each = std::ssize(item.outputs) / count;
  for (std::int64_t index = 0; index < count; ++index) {
    QuantizationPlan::Layer layer{.name = entry.name,
                                  .weight = entry.source.weight,
                                  .n = entry.source.n,
                                  .k = entry.source.k,
                                  .experts = entry.source.experts,
                                  .transposed = entry.source.transposed,
                                  .source = entry.source.weight,
                                  .writes_transposed = item.transposes,
                                  .writes_encode_scale = item.encodes};
    for (const PlannedTensor& output :
         std::span(item.outputs).subspan(index * tensors_each, tensors_each)) {
      layer.tensors.push_back({output.name, output.dtype, output.shape});
    }
    const auto group_of = [&](std::int64_t expert) {
      return fmt::format("{}, number {}", item.group, expert);
    };
    if (item.is_unstacked) {
      const std::string& codes = layer.tensors.front().name;
      layer.name = codes.substr(0, codes.rfind('.'));
      layer.weight = layer.name + std::string(checkpoint::kDeepSeekV3.plain);
      layer.n = item.layer->n();
      layer.experts = std::nullopt;
      layer.first_row = index * layer.n;
      layer.scale_groups = {group_of(index * item.experts / count)};
    } else {
      for (std::int64_t expert = 0; expert < item.experts; ++expert)
        layer.scale_groups.push_back(group_of(expert));
    }
    layers.push_back(std::move(layer));
  }
}

}  // namespace

QuantizationPlan plan_quantization(const std::string& config,
                                   const std::vector<QuantizationPlan::Tensor>& tensors,
                                   const QuantizationPlanOptions& options) {
  if (!options.to.scaled()) {
    fail(ErrorCode::invalid_argument,
         "plan_quantization: to is {}, but must be e4m3:128x128, nvfp4 or mxfp4",
         to_string(options.to));
  }
  const Plan plan(config, header_of(tensors), options);
  // The one shard comes first, and the config last.
  const checkpoint::Json written =
      checkpoint::parse_json(checkpoint::kConfigName, plan.files.back().text);
  QuantizationPlan result{.config_entry = checkpoint::json_text(written["quantization_config"]),
                          .warnings = plan.report.warnings};
  for (const Item& item : plan.files.front().items) {
    if (item.layer != nullptr) add_layers(plan, item, result.layers);
  }
  for (const ConvertReport::Layer& layer : plan.report.layers) {
    if (!layer.left_alone.empty()) result.left_alone[layer.source.weight] = layer.left_alone;
  }
  return result;
}

}  // namespace blockjit
