#include "models/checkpoint/layers.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <unordered_set>

#include "codegen/fail.hpp"
#include "codegen/sizes.hpp"
#include "codegen/text.hpp"
#include "models/checkpoint/conv1d.hpp"
#include "models/checkpoint/layer_format.hpp"
#include "models/checkpoint/markers.hpp"
#include "models/checkpoint/stack_order.hpp"
#include "models/checkpoint/strays.hpp"

namespace blockjit::checkpoint {
namespace {

constexpr ErrorCode kCode = ErrorCode::bad_file;

bool could_be_codes(const TensorHeader& tensor) {
  const auto type = dtype_named(tensor.dtype);
  return type == e4m3 || type == e2m1 || holds_bytes(tensor.dtype);
}

/// MLX packs codes into U32.
bool may_be_packed(const TensorHeader& tensor) {
  return (holds_bytes(tensor.dtype) || tensor.dtype == "U32") && tensor.shape.size() >= 2;
}

bool is_one(const StoredTensor& tensor) {
  return tensor.holds_floats() && tensor.elements() == 1 && tensor.scalar(0) == 1;
}

std::string stem_of(const std::string& name, std::string_view suffix) {
  return name.substr(0, name.size() - suffix.size());
}

/// The family whose names a tensor has if nothing scales it.
const Family& plain_family(const StoredTensor& tensor) {
  return tensor.name.ends_with(kDeepSeekV3.plain) ? kDeepSeekV3 : kStackedExperts;
}

class LayerFinder {
 public:
  LayerFinder(Contents& contents, const CheckpointOptions& options)
      : shards_(contents.shards),
        layers_(contents.layers),
        contents_(contents),
        markers_(shards_, contents.config.scheme()),
        formats_(shards_, contents.config, markers_, options),
        allow_unscaled_(options.allow_unscaled) {}

  void find() {
    for (const auto& [name, tensor] : shards_.tensors) reject_foreign(tensor);
    for (const auto& [name, tensor] : shards_.tensors) {
      if (could_be_codes(tensor.header)) match(tensor);
    }
    const StackOrders orders(stacks(), contents_.config);
    for (auto& [name, layer] : layers_) {
      formats_.read_blocks(name, layer, orders.is_transposed(name));
      take_the_rest(name, layer);
    }
    take_leftovers();
    add_unscaled();
    for (const StoredTensor* tensor : untaken()) {
      reject_unexplained(*tensor, layers_);
      add_if_plain_matrix(*tensor);
    }
  }

 private:
  [[nodiscard]] const StoredTensor* beside(const std::string& stem, std::string_view suffix) const {
    return suffix.empty() ? nullptr : shards_.find(stem + std::string(suffix));
  }

  [[nodiscard]] std::vector<const StoredTensor*> untaken() const {
    std::vector<const StoredTensor*> tensors;
    for (const auto& [name, tensor] : shards_.tensors) {
      if (!taken_.contains(&tensor)) tensors.push_back(&tensor);
    }
    return tensors;
  }

  const StoredTensor* take(StoredLayer& layer, const StoredTensor* tensor) {
    if (tensor != nullptr && taken_.insert(tensor).second) layer.parts.push_back(tensor);
    return tensor;
  }

  StoredLayer& add(const Family& family, const StoredTensor& codes) {
    const std::string stem = stem_of(codes.name, family.codes);
    const auto [entry, is_new] = layers_.try_emplace(
        stem, StoredLayer{.family = &family, .codes = &codes, .bias = beside(stem, family.bias)});
    if (!is_new) {
      fail(kCode, "{} and {} are both the weight of one layer", codes.where(),
           quote(entry->second.codes->name));
    }
    return entry->second;
  }

  void match(const StoredTensor& codes) {
    for (const Family* family : kFamilies) {
      if (!codes.name.ends_with(family->codes)) continue;
      const std::string stem = stem_of(codes.name, family->codes);
      const StoredTensor* const scales = beside(stem, family->scales);
      if (scales == nullptr) continue;
      StoredLayer& layer = add(*family, codes);
      take(layer, &codes);
      layer.scales = take(layer, scales);
      formats_.read_elements(stem, layer);
      return;
    }
  }

  /// The quantized ones and the plain ones, as they would be stored with no quantization.
  [[nodiscard]] std::vector<StackOrders::Stack> stacks() const {
    std::vector<StackOrders::Stack> all;
    for (const auto& [name, layer] : layers_) {
      if (layer.shape.size() != 3) continue;
      all.push_back({name, layer.shape[0], layer.n(), layer.k(), layer.bias});
      if (layer.is_plain_transposed()) std::swap(all.back().rows, all.back().cols);
    }
    if (all.empty()) return all;
    for (const StoredTensor* tensor : untaken()) {
      const Shape& shape = tensor->header.shape;
      if (shape.size() != 3 || tensor->elements() == 0 || !tensor->holds_floats()) continue;
      all.push_back(
          {stem_of(tensor->name, plain_family(*tensor).plain), shape[0], shape[1], shape[2]});
    }
    return all;
  }

  void take_the_rest(const std::string& stem, StoredLayer& layer) {
    reject_parts_elsewhere(stem, layer, shards_);
    take_input_scale(stem, layer);
    for (const std::string_view suffix : kExtras) take(layer, beside(stem, suffix));
    if (const StoredTensor* zero = take(layer, beside(stem, kZeroPoint));
        zero != nullptr && zero->read_all().find_first_not_of('\0') != std::string::npos) {
      fail(ErrorCode::unsupported, "{} is not zero, and asymmetric weights are not supported",
           zero->where());
    }
    if (!has_global_scale(layer.format)) return;

    layer.global_scale = take(layer, beside(stem, layer.family->global_scale));
    if (layer.global_scale == nullptr) {
      const Family& family = layer.family->global_scale.empty() ? kModelOpt : *layer.family;
      fail(kCode, "{} is nvfp4, but has no global scale, such as {}", layer.codes->where(),
           quote(stem + std::string(family.global_scale)));
    }
    for (const StoredTensor* scale : {layer.global_scale, layer.input_scale}) {
      if (scale == nullptr || is_scalar_of(layer, *scale)) continue;
      fail(kCode, "{} is {} {}, but must be one float for each matrix", scale->where(),
           scale->header.dtype, scale->header.shape);
    }
  }

  void take_input_scale(const std::string& stem, StoredLayer& layer) {
    const StoredTensor* scale = take(layer, beside(stem, layer.family->input_scale));
    if (has_global_scale(layer.format)) layer.input_scale = scale;
    if (layer.format.element() != e4m3 || markers_.scheme().has_dynamic_inputs) return;
    if (scale == nullptr) scale = beside(stem, kUsualInputScale);
    if (scale == nullptr || !is_scalar_of(layer, *scale)) return;
    if (layer.family != &kComfyScaled || !is_one(*scale)) layer.input_scale = scale;
  }

  void take_leftovers() {
    const auto leave = [&](const StoredTensor* tensor) {
      if (tensor != nullptr && taken_.insert(tensor).second) contents_.leftovers.push_back(tensor);
    };
    for (const StoredTensor* tensor : untaken()) {
      const std::string& name = tensor->name;
      if (name.substr(parent_of(name).size()) == kFileMarker) leave(tensor);
      if (layers_.empty() || !name.ends_with(kDeepSeekV3.plain)) continue;
      const std::string stem = stem_of(name, kDeepSeekV3.plain);
      for (const Family* family : {&kDeepSeekV3, &kModelOpt, &kMistral, &kComfyScaled}) {
        if (tensor->holds_floats()) leave(beside(stem, family->input_scale));
      }
      const StoredTensor* const scale = beside(stem, kComfyScaled.scales);
      if (scale != nullptr && is_one(*scale)) leave(scale);
    }
  }

  /// Codes that no family has a scale for. They are an error, unless they are FP8 and may take 1.0.
  void add_unscaled() {
    std::vector<const StoredLayers::value_type*> unscaled;
    for (const StoredTensor* tensor : untaken()) {
      const Family& family = plain_family(*tensor);
      const std::optional<DType> type = dtype_named(tensor->header.dtype);
      const bool is_packed_weight = &family == &kDeepSeekV3 && may_be_packed(tensor->header);
      if (taken_.contains(tensor) || (type != e4m3 && type != e2m1 && !is_packed_weight)) continue;
      reject_unexplained(*tensor, layers_);
      const std::string stem = stem_of(tensor->name, family.codes);
      StoredLayer& layer = add(family, *tensor);
      layer.format = fp8_tensor;
      layer.shape = tensor->header.shape;
      take(layer, tensor);
      take_the_rest(stem, layer);
      unscaled.push_back(&*layers_.find(stem));
    }
    const LooseScales loose(untaken());
    for (const StoredTensor* tensor : untaken()) {
      if (may_be_packed(tensor->header)) loose.check_none_under(*tensor, tensor->name);
    }
    for (const auto* entry : unscaled) {
      const StoredTensor& codes = *entry->second.codes;
      loose.check_has_none(codes, entry->first, shards_);
      if (dtype_named(codes.header.dtype) != e4m3) {
        fail(kCode, "{} is {}, but has no scale", codes.where(), codes.header.dtype);
      }
      if (const Declaration said = markers_.of_layer(entry->first); said.format) {
        fail(kCode, "{} has no scale, but {} says that it is {}", codes.where(), said.source,
             to_string(*said.format));
      }
    }
    if (unscaled.empty() || allow_unscaled_) return;
    fail(kCode,
         "{} is FP8, but has no scale. If it never had one, pass --allow-unscaled to take 1.0",
         unscaled.front()->second.codes->where());
  }

  void add_if_plain_matrix(const StoredTensor& tensor) {
    const std::optional<DType> type = dtype_named(tensor.header.dtype);
    if (type == e8m0) fail(kCode, "{} holds scales, but of no codes", tensor.where());
    if (!type || !tensor.name.ends_with(kDeepSeekV3.plain) || tensor.header.shape.size() != 2 ||
        tensor.elements() == 0) {
      return;
    }
    StoredLayer& layer = add(kDeepSeekV3, tensor);
    layer.format = *type;
    layer.shape = tensor.header.shape;
    if (is_conv1d(stem_of(tensor.name, kDeepSeekV3.plain), shards_)) layer.transpose();
  }

  const Shards& shards_;
  StoredLayers& layers_;
  Contents& contents_;
  Markers markers_;
  FormatReader formats_;
  bool allow_unscaled_;
  std::unordered_set<const StoredTensor*> taken_;
};

}  // namespace

Contents::Contents(const std::filesystem::path& path, const CheckpointOptions& options)
    : config(folder_of(path)), shards(path, config) {
  LayerFinder(*this, options).find();
}

Contents::Contents(const std::string& config_text, SafetensorsHeader tensors)
    : config(Config::parse(config_text)), shards(std::move(tensors)) {
  const CheckpointOptions options;
  LayerFinder(*this, options).find();
}

}  // namespace blockjit::checkpoint
