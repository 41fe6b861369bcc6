#include "models/convert/plan.hpp"

#include <fmt/ranges.h>
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <set>

#include "codegen/fail.hpp"
#include "codegen/sizes.hpp"
#include "codegen/text.hpp"
#include "models/checkpoint/index.hpp"
#include "models/checkpoint/json_lookup.hpp"
#include "models/checkpoint/layer_format.hpp"
#include "models/checkpoint/named_file.hpp"
#include "models/convert/experts.hpp"
#include "models/convert/loaders.hpp"
#include "models/convert/metadata.hpp"
#include "models/convert/selection.hpp"
#include "models/convert/side_files.hpp"
#include "models/convert/tiles.hpp"

namespace blockjit::conversion {
namespace {

using checkpoint::Shape;
using checkpoint::StoredLayer;

constexpr ErrorCode kCode = ErrorCode::invalid_argument;

Format checked_target(const ConvertOptions& options) {
  constexpr std::array<Format, 6> kTargets{bf16, f16, f32, fp8_block(128, 128), nvfp4, mxfp4};
  if (std::ranges::count(kTargets, options.to) == 0) {
    fail(kCode, "convert: to is {}, but must be bf16, f16, f32, e4m3:128x128, nvfp4 or mxfp4",
         to_string(options.to));
  }
  if (!options.to.scaled() && !options.skip.empty()) {
    fail(kCode, "convert: skip is for quantizing. A {} checkpoint can have no quantized layer",
         to_string(options.to));
  }
  return options.to;
}

/// FP4 and E8M0 are stored as bytes, which every reader knows.
PlannedTensor planned(std::string name, DType type, Shape shape) {
  std::int64_t elements = std::ranges::count(shape, 0) == 0 ? 1 : 0;
  for (const std::int64_t extent : shape) elements *= extent;
  if (is_fp4(type)) shape.back() /= 2;
  return {.name = std::move(name),
          .dtype = std::string(is_fp4(type) || type == e8m0 ? "U8" : name_of(type)),
          .shape = std::move(shape),
          .bytes = bytes_of(type, elements)};
}

/// The shapes of the codes, in elements, and of the scales.
std::array<Shape, 2> quantized_shapes(const StoredLayer& layer, const Format& to,
                                      OutputLayout::Kind kind, bool transposes) {
  ScaleGrid grid(to, layer.n(), layer.k());
  if (kind == OutputLayout::Kind::gpt_oss)
    return {layer.stacked({layer.n(), grid.cols, to.block_cols()}), checkpoint::grid_of(layer, to)};
  Shape codes = layer.shape;
  if (transposes) {
    // FP4's pairs still lie along k, so that is the side with half as many bytes.
    const std::int64_t per_byte = is_fp4(to.element()) ? 2 : 1;
    codes = layer.stacked({layer.k() / per_byte, layer.n() * per_byte});
    std::swap(grid.rows, grid.cols);
  }
  if (kind == OutputLayout::Kind::modelopt && to.element() == e4m3)
    return {codes, layer.stacked({grid.rows, 1, grid.cols, 1})};
  return {codes, layer.stacked({grid.rows, grid.cols})};
}

void add_quantized(Item& item, const std::string& name, const StoredLayer& layer,
                   const checkpoint::Family& family, OutputLayout::Kind kind) {
  const auto add = [&](std::string_view suffix, DType type, const Shape& shape) {
    item.outputs.push_back(planned(name + std::string(suffix), type, shape));
  };
  const auto [codes, scales] = quantized_shapes(layer, item.to, kind, item.transposes);
  add(family.codes, item.to.element(), codes);
  add(family.scales, item.to.scale_type(), scales);
  if (has_global_scale(item.to))
    add(family.global_scale, f32, family.encodes ? Shape{1} : layer.stacked({}));
}

/// Tiles are cut so that they suit the source's blocks and FP4's, which needs those to nest.
void check_requantizable(const StoredLayer& layer, const Format& to) {
  const std::int64_t width = layer.format.block_cols();
  if (is_fp8(layer.format.element()) && is_fp4(to.element()) &&
      (width >= layer.k() || kWidestBlock % width == 0)) {
    return;
  }
  fail(kCode, "convert: {} is already {}. Convert it to bf16 first", layer.codes->where(),
       to_string(layer.format));
}

PlannedFile text_file(std::string name, std::string text) {
  return {.name = std::move(name), .bytes = std::ssize(text), .text = std::move(text)};
}

}  // namespace

Plan::Plan(const std::filesystem::path& source, const ConvertOptions& options)
    : source_(source, options.source), to_(checked_target(options)) {
  make(source.string(), options);
}

Plan::Plan(const std::string& config, SafetensorsHeader tensors,
           const QuantizationPlanOptions& options)
    : source_(config, std::move(tensors)),
      to_(checked_target({.to = options.to})),
      only_(options.only) {
  make("the model", {.to = options.to, .skip = options.skip});
}

void Plan::make(const std::string& name, const ConvertOptions& options) {
  to_.scaled() ? choose_quantized(options) : choose_dequantized();
  if (to_.scaled() ? groups.empty() : changes_.empty()) {
    std::set<std::string> reasons;
    for (const ConvertReport::Layer& layer : report.layers) reasons.insert(layer.left_alone);
    fail(kCode, "convert: {} has no layer to {}{}", name, to_.scaled() ? "quantize" : "dequantize",
         reasons.empty() ? "" : fmt::format(". Each is left alone: {}", fmt::join(reasons, "; ")));
  }
  for (const checkpoint::StoredTensor* leftover : source_.leftovers) changes_[leftover] = {};
  add_shards();
  add_other_files();
  for (const PlannedFile& file : files) report.files.push_back({file.name, file.bytes});
}

void Plan::choose_dequantized() {
  for (const auto& [name, layer] : source_.layers) {
    if (!layer.format.scaled()) continue;
    report.layers.push_back({name, layer.summary(name)});
    plan_dequantized(layer, report.layers.size() - 1, to_.element());
  }
}

void Plan::plan_dequantized(const StoredLayer& layer, std::size_t index, DType to) {
  for (const checkpoint::StoredTensor* part : layer.parts) changes_[part] = {};
  ConvertReport::Layer& entry = report.layers[index];
  entry.to = to;
  Shape shape = layer.shape;
  if (layer.is_plain_transposed()) std::swap(shape.back(), shape[shape.size() - 2]);
  changes_[layer.codes] = {.source = layer.codes,
                           .layer = &layer,
                           .report_index = index,
                           .outputs = {planned(entry.source.weight, to, shape)},
                           .to = to};
}

std::vector<const StoredLayer*> Plan::sort_layers(const ConvertOptions& options) {
  std::vector<const StoredLayer*> layers;
  std::set<std::string> unused_globs(options.skip.begin(), options.skip.end());
  // FP8's square blocks suit a stack in either order, but FP4's must lie along its inputs.
  const std::set<std::string> unordered =
      is_fp4(to_.element()) ? stacks_of_unknown_order(source_, stacks_) : std::set<std::string>();
  for (const checkpoint::StoredLayers* kind : {&source_.layers, &stacks_}) {
    for (const auto& [name, layer] : *kind) {
      if (layer.format.scaled()) check_requantizable(layer, to_);
      for (const std::string& glob : options.skip) {
        if (matches(glob, name, layer)) unused_globs.erase(glob);
      }
      std::string reason = reason_to_leave(name, layer, source_, options);
      if (reason.empty() && only_ && !only_->contains(layer.codes->name)) reason = "skipped";
      if (reason.empty() && unordered.contains(name)) reason = "no shape shows its inputs' side";
      report.layers.push_back(
          {.name = name, .source = layer.summary(name), .left_alone = reason, .to = layer.format});
      layers.push_back(&layer);
    }
  }
  if (!unused_globs.empty()) {
    fail(kCode, "convert: the glob {} matches no layer. Globs match whole names, as in '*.o_proj'",
         quote(*unused_globs.begin()));
  }
  return layers;
}

void Plan::choose_quantized(const ConvertOptions& options) {
  stacks_ = plain_stacks(source_);
  const std::vector<const StoredLayer*> layers = sort_layers(options);
  const auto is_fp8 = [](const StoredLayer* layer) { return layer->format.scaled(); };
  if (options.source.block_size && std::ranges::none_of(layers, is_fp8)) {
    fail(kCode, "convert: the block size is for reading FP8. Quantizing writes {}", to_string(to_));
  }
  if (suits_gpt_oss_layout(source_.config, report, to_)) {
    for (ConvertReport::Layer& layer : report.layers) {
      if (!layer.source.experts && layer.left_alone.empty())
        layer.left_alone = "gpt-oss's MXFP4 holds only experts";
    }
  }
  const OutputLayout& layout = layout_.emplace(source_, report, to_);
  if (!layout.warning.empty()) report.warnings.push_back(layout.warning);
  for (std::size_t index = 0; index < layers.size(); ++index) {
    if (report.layers[index].left_alone.empty()) {
      plan_quantized(*layers[index], index, layout);
    } else if (is_fp8(layers[index])) {
      plan_dequantized(*layers[index], index, source_.config.dtype());
    }
  }
}

void Plan::plan_quantized(const StoredLayer& layer, std::size_t index, const OutputLayout& layout) {
  for (const checkpoint::StoredTensor* part : layer.parts) changes_[part] = {};
  const std::string& name = report.layers[index].name;
  report.layers[index].to = to_;
  const std::vector<std::string> numbered = unstacked_names(name, layer, source_.config);
  Item& item = changes_[layer.codes] = {
      .source = layer.codes,
      .layer = &layer,
      .report_index = index,
      .to = to_,
      .group = fusion_group(name, layer),
      .experts = layer.matrices(),
      .is_unstacked = !numbered.empty(),
      .transposes = layer.is_plain_transposed() && !layout.family->is_gpt_oss,
      .encodes = layout.family->encodes};
  groups[item.group].push_back(&layer);
  if (layout.family == &checkpoint::kDeepSeekV3 && plan_slices(name, item)) return;
  if (numbered.empty()) {
    add_quantized(item, name, layer, layout.family_of(layer), layout.kind);
    return;
  }
  // The same bytes, as one matrix for each name.
  Shape& shape = stacks_.at(name).shape;
  shape = {std::ssize(numbered), shape[0] * shape[1] / std::ssize(numbered), shape[2]};
  const StoredLayer one{.shape = {shape[1], shape[2]}};
  for (const std::string& expert : numbered)
    add_quantized(item, expert, one, *layout.family, layout.kind);
}

bool Plan::plan_slices(const std::string& name, Item& item) {
  const std::int64_t slices = checkpoint::slices_of(name, source_.shards, source_.config);
  const std::int64_t n = item.layer->n();
  const std::int64_t k = item.layer->k();
  if (slices == 1 || item.layer->is_stack() || n % slices != 0) return false;
  source_.layers.at(name).shape = {slices, n / slices, k};
  const ScaleGrid grid(to_, n / slices, k);
  const checkpoint::Family& family = checkpoint::kDeepSeekV3;
  item.outputs = {planned(name + std::string(family.codes), to_.element(), {n, k}),
                  planned(name + std::string(family.scales), to_.scale_type(),
                          {slices * grid.rows, grid.cols})};
  return true;
}

void Plan::add_shards() {
  for (const checkpoint::Shard& shard : source_.shards.files) {
    PlannedFile& file = files.emplace_back(PlannedFile{.name = shard.name});
    for (const auto& [name, header] : shard.header.tensors) {
      const checkpoint::StoredTensor* const tensor = source_.shards.find(name);
      const auto change = changes_.find(tensor);
      if (change == changes_.end()) {
        const PlannedTensor same{name, header.dtype, header.shape, header.bytes};
        file.items.push_back({.source = tensor, .outputs = {same}});
      } else if (!change->second.outputs.empty()) {
        file.items.push_back(std::move(change->second));
      }
    }
    std::vector<PlannedTensor*> tensors;
    for (Item& item : file.items) {
      for (PlannedTensor& output : item.outputs) {
        tensors.push_back(&output);
        file.bytes += output.bytes;
      }
    }
    file.text = lay_out(tensors, header_metadata(shard.header.metadata));
    file.bytes += std::ssize(file.text);
  }
  changes_.clear();
}

void Plan::add_other_files() {
  const checkpoint::Shards& shards = source_.shards;
  checkpoint::Index index = index_with_metadata(shards.index);
  std::int64_t tensor_bytes = 0;
  for (const PlannedFile& shard : files) {
    tensor_bytes += shard.bytes - std::ssize(shard.text);
    for (const Item& item : shard.items) {
      for (const PlannedTensor& output : item.outputs) {
        if (index.shards.emplace(output.name, shard.name).second) continue;
        fail(ErrorCode::bad_file, "the output would have two tensors named {}, one of them from {}",
             quote(output.name), item.source->where());
      }
    }
  }

  index.metadata["total_size"] = std::to_string(tensor_bytes);

  SideFiles others(shards);
  const checkpoint::Json entry =
      layout_ ? config_entry(source_, report, to_, *layout_, others) : checkpoint::Json();
  std::string params = source_.config.params_for(entry);
  if (!params.empty()) std::erase(others.copied, checkpoint::kParamsName);
  report.left_out = std::move(others.left_out);
  for (const std::string& name : others.copied) {
    const std::filesystem::path path = shards.folder / name;
    files.push_back(
        {.name = name, .bytes = checkpoint::NamedFile::to_read(path).size(), .original = path});
  }
  if (!shards.index_name.empty() || shards.files.size() > 1) {
    files.push_back(text_file(
        shards.index_name.empty() ? checkpoint::kIndexName : shards.index_name, index.text()));
  }
  if (!params.empty()) files.push_back(text_file(checkpoint::kParamsName, std::move(params)));
  if (source_.config.exists()) {
    files.push_back(text_file(checkpoint::kConfigName, source_.config.text_for(to_, entry)));
  }
}

bool Plan::loads_as_f16(const checkpoint::StoredTensor& tensor) const {
  return to_ == f16 && source_.config.exists() && tensor.holds_floats() &&
         (tensor.name.ends_with("weight") || tensor.name.ends_with("bias"));
}

std::string Plan::fingerprint() const {
  std::uint64_t hash = 0;
  const auto mix = [&](std::string_view text) {
    hash = XXH3_64bits_withSeed(text.data(), text.size(), hash);
  };
  const auto mix_file = [&](const std::filesystem::path& path) {
    std::error_code ignored;
    mix(std::filesystem::canonical(path, ignored).string());
    mix(std::to_string(std::filesystem::last_write_time(path, ignored).time_since_epoch().count()));
  };
  for (const checkpoint::Shard& shard : source_.shards.files) mix_file(shard.path);
  for (const PlannedFile& file : files) {
    mix(file.name);
    mix(file.text);
    if (!file.original.empty()) mix_file(file.original);
  }
  for (const auto& [group, layers] : groups) mix(group);
  for (const auto& [name, layer] : source_.layers) {
    const checkpoint::Arrangement& stored = layer.arrangement;
    mix(fmt::format("{} {} {} {} {}", to_string(layer.format), stored.transposed,
                    stored.swapped_nibbles, stored.swizzled_scales, stored.slice_rows));
  }
  return fmt::format("{:016x}", hash);
}

}  // namespace blockjit::conversion
