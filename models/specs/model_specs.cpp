#include <algorithm>
#include <map>

#include <blockjit/model.hpp>

#include "codegen/fail.hpp"
#include "codegen/format_rules.hpp"
#include "codegen/sizes.hpp"
#include "codegen/text.hpp"
#include "models/checkpoint/layer_format.hpp"
#include "models/checkpoint/layers.hpp"
#include "models/checkpoint/safetensors_header.hpp"
#include "models/specs/sharding.hpp"

namespace blockjit {
namespace {

namespace fs = std::filesystem;
using checkpoint::Config;
using linear::Slices;
using model::Layer;

/// Finds the kernels that a `Linear` asks for, on any rank, packed or not.
class Collector {
 public:
  Collector(const Config& config, const ModelOptions& options)
      : options_(options), sharding_(config, options.tp), dtype_(config.dtype()) {}

  void add(const std::vector<Layer>& layers) {
    std::map<std::string_view, const Layer*> by_name;
    for (const Layer& layer : layers) by_name.emplace(layer.name, &layer);
    for (const Layer& layer : layers) {
      std::vector group{&layer};
      add_group(group);
      for (const std::string& name : model::fused_after(layer.name)) {
        if (const auto next = by_name.find(name); next != by_name.end())
          group.push_back(next->second);
      }
      // Each run of layers that one GEMM can serve.
      for (auto first = group.begin(); first != group.end();) {
        const auto last = std::find_if(first, group.end(), [&](const Layer* next) {
          return next->format != (*first)->format || next->bias != (*first)->bias ||
                 next->k != (*first)->k;
        });
        if (last - first > 1) add_group({first, last});
        first = last;
      }
    }
  }

  std::vector<Spec> specs;

 private:
  void add_group(const std::vector<const Layer*>& group) {
    const Layer& first = *group.front();
    for (int rank = 0; rank < options_.tp; ++rank) {
      std::vector<Slices> all;
      for (const Layer* layer : group) {
        for (const Slices& piece : sharding_.pieces(*layer, rank)) {
          if (linear::length(piece.n) == 0 || linear::length(piece.k) == 0) continue;
          add_gemm(*layer, {piece});
          all.push_back(piece);
        }
      }
      if (all.size() > 1) add_gemm(first, all);
    }
  }

  void add_gemm(const Layer& layer, const std::vector<Slices>& pieces) try {
    const Slice& k = pieces.front().k;
    GemmSpec gemm{.k = linear::length(k),
                  .b = linear::common_format(layer.format, pieces),
                  .out = options_.out.value_or(dtype_),
                  .bias = k.begin == 0 ? layer.bias : std::nullopt};
    for (const Slices& piece : pieces) gemm.n += linear::length(piece.n);
    std::vector<Format> inputs{options_.a.value_or(dtype_)};
    if (!options_.a && layer.can_quantize_input)
      inputs.push_back(linear::input_format(layer.format));
    for (const Format& input : inputs) {
      gemm.a = input;
      add_once(gemm);
      // A layer that reads its scales in place keeps their layout.
      GemmSpec in_place = gemm;
      in_place.b = gemm.b.with_layout(layer.format.layout());
      add_once(in_place);
      if (input.scaled()) add_once(QuantizeSpec{.k = gemm.k, .in = dtype_, .out = input});
    }
  } catch (const Error& error) {
    fail(error.code(), "{}: {}", quote(layer.name), error.what());
  }

  template <typename Fields>
  void add_once(const Fields& fields) {
    auto& seen = std::get<std::vector<Fields>>(seen_);
    if (std::ranges::find(seen, fields) != seen.end()) return;
    specs.emplace_back(fields);
    seen.push_back(fields);
  }

  const ModelOptions& options_;
  model::Sharding sharding_;
  DType dtype_;
  std::tuple<std::vector<GemmSpec>, std::vector<QuantizeSpec>> seen_;
};

[[noreturn]] void reject_unquantized(const fs::path& model) {
  fail(ErrorCode::invalid_argument,
       "{} is not quantized. Convert it first, or name the weights' format, as in --b e4m3:128x128",
       model.string());
}

std::vector<Spec> from_headers(const fs::path& model, const ModelOptions& options) {
  const checkpoint::Contents contents(model, {});
  const bool is_quantized = std::ranges::any_of(
      contents.layers, [](const auto& layer) { return layer.second.format.scaled(); });
  std::vector<Layer> layers;
  for (const auto& [name, stored] : contents.layers) {
    if (is_quantized ? !stored.format.scaled() : !options.b || !model::is_projection(name))
      continue;
    stored.check_multiplies();
    layers.push_back(
        {.name = name,
         .n = stored.n(),
         .k = stored.k(),
         .bias = stored.bias == nullptr ? std::nullopt : dtype_named(stored.bias->header.dtype),
         .format = options.b.value_or(stored.format),
         .can_quantize_input =
             options.b || !has_global_scale(stored.format) || stored.input_scale != nullptr,
         .is_interleaved = stored.family->is_gpt_oss || contents.config.model_type() == "gpt_oss",
         .slices = checkpoint::slices_of(name, contents.shards, contents.config)});
  }
  if (layers.empty()) reject_unquantized(model);
  Collector collector(contents.config, options);
  collector.add(layers);
  return collector.specs;
}

std::vector<Spec> from_config(const fs::path& file, const ModelOptions& options) {
  const Config config(file.parent_path(), file.filename());
  if (!config.exists())
    fail(ErrorCode::bad_file, "cannot read {}: there is no such file", file.string());
  std::vector<Layer> layers = model::layers_by_config(config);
  const std::vector<Format> formats = options.b ? std::vector{*options.b} : config.weight_formats();
  if (formats.empty()) reject_unquantized(file);
  Collector collector(config, options);
  for (const Format& format : formats) {
    for (Layer& layer : layers) layer.format = format;
    collector.add(layers);
  }
  return collector.specs;
}

bool has_config_alone(const fs::path& folder) {
  std::error_code error;
  for (fs::directory_iterator file(folder, error), end; !error && file != end;
       file.increment(error)) {
    if (file->path().extension() == ".safetensors") return false;
  }
  return !error && exists(folder / checkpoint::kConfigName, error);
}

}  // namespace

std::vector<Spec> model_specs(const fs::path& model, const ModelOptions& options) {
  if (options.b && (!options.b->scaled() || !format_fault(*options.b).empty())) {
    fail(ErrorCode::invalid_argument,
         "b is {}, but must be quantized, such as e4m3:128x128 or nvfp4", to_string(*options.b));
  }
  std::error_code ignored;
  if (lower_case(model.extension().string()) == ".json" && !is_directory(model, ignored))
    return from_config(model, options);
  if (has_config_alone(model)) return from_config(model / checkpoint::kConfigName, options);
  return from_headers(model, options);
}

}  // namespace blockjit
