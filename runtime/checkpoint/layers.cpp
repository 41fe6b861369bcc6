#include "runtime/checkpoint/layers.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <unordered_set>

#include "codegen/fail.hpp"
#include "codegen/sizes.hpp"
#include "codegen/text.hpp"
#include "runtime/checkpoint/layer_format.hpp"
#include "runtime/checkpoint/named_file.hpp"
#include "runtime/checkpoint/safetensors_header.hpp"

namespace blockjit::checkpoint {
namespace {

constexpr ErrorCode kCode = ErrorCode::bad_file;

bool could_be_codes(const SafetensorsFile::Tensor& tensor) {
  const auto type = dtype_named(tensor.dtype);
  return type == e4m3 || type == e2m1 || holds_bytes(tensor);
}

bool is_all_zeros(const StoredTensor& tensor) {
  std::vector<std::byte> bytes(tensor.header.bytes.size());
  NamedFile::to_read(tensor.shard.path).read(tensor.header.offset, bytes);
  return std::ranges::count(bytes, std::byte{}) == std::ssize(bytes);
}

std::string stem_of(const std::string& name, std::string_view suffix) {
  return name.substr(0, name.size() - suffix.size());
}

void reject_foreign(const StoredTensor& tensor) {
  for (const auto& [suffix, scheme] : kForeignTensors) {
    if (!tensor.name.ends_with(suffix)) continue;
    fail(ErrorCode::unsupported, "{} is part of {} quantization, which is not supported",
         tensor.where(), scheme);
  }
  const std::string& dtype = tensor.header.dtype;
  if ((dtype.starts_with("F8_") || dtype.starts_with("F6_")) && !dtype_named(dtype)) {
    fail(ErrorCode::unsupported, "{} is {}, but F8_E4M3 and FP4 alone are supported",
         tensor.where(), dtype);
  }
}

class LayerFinder {
 public:
  LayerFinder(const Shards& shards, const Config& config, const CheckpointOptions& options)
      : shards_(shards), blocks_(config, options), allow_unscaled_(options.allow_unscaled) {}

  StoredLayers find() && {
    for (const auto& [name, tensor] : shards_.tensors) reject_foreign(tensor);
    for (const auto& [name, tensor] : shards_.tensors) {
      if (could_be_codes(tensor.header)) match(tensor);
    }
    for (const auto& [name, tensor] : shards_.tensors) {
      if (!taken_.contains(&tensor)) add_unmatched(tensor);
    }
    return std::move(layers_);
  }

 private:
  [[nodiscard]] const StoredTensor* beside(const std::string& stem, std::string_view suffix) const {
    return suffix.empty() ? nullptr : shards_.find(stem + std::string(suffix));
  }

  const StoredTensor* take(StoredLayer& layer, const StoredTensor* tensor) {
    if (tensor == nullptr) return nullptr;
    layer.parts.push_back(tensor);
    taken_.insert(tensor);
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
      layer.scales = take(layer, scales);
      read_format(layer, blocks_);
      take_the_rest(stem, layer);
      return;
    }
  }

  void take_the_rest(const std::string& stem, StoredLayer& layer) {
    take(layer, layer.codes);
    const StoredTensor* const input_scale = take(layer, beside(stem, layer.family->input_scale));
    for (const std::string_view suffix : kExtras) take(layer, beside(stem, suffix));
    if (const StoredTensor* zero = take(layer, beside(stem, kZeroPoint));
        zero != nullptr && !is_all_zeros(*zero)) {
      fail(ErrorCode::unsupported, "{} is not zero, and asymmetric weights are not supported",
           zero->where());
    }
    if (!has_global_scale(layer.format)) return;

    layer.global_scale = take(layer, beside(stem, layer.family->global_scale));
    if (layer.global_scale == nullptr) {
      fail(kCode, "{} is nvfp4, but has no global scale, such as {}", layer.codes->where(),
           quote(stem + std::string(layer.family->encodes ? kCompressedFp4.global_scale
                                                          : kModelOpt.global_scale)));
    }
    layer.input_scale = input_scale;
    for (const StoredTensor* scale : {layer.global_scale, layer.input_scale}) {
      if (scale == nullptr || is_scalar_of(layer, *scale)) continue;
      fail(kCode, "{} is {} {}, but must be one float for each matrix", scale->where(),
           scale->header.dtype, scale->header.shape);
    }
  }

  void add_unmatched(const StoredTensor& tensor) {
    const auto ends_with = [&](std::string_view suffix) { return tensor.name.ends_with(suffix); };
    if (std::ranges::any_of(kOrphans, ends_with)) {
      fail(kCode,
           "{} is part of a quantized layer whose other tensors are missing, or are named in a way "
           "that is not supported",
           tensor.where());
    }
    const auto type = dtype_named(tensor.header.dtype);
    const bool is_weight = ends_with(kDeepSeekV3.plain);
    const Shape& shape = tensor.header.shape;
    if (!type) {
      if (!is_weight || !holds_bytes(tensor.header) || shape.size() < 2) return;
    } else if (is_float(*type)) {
      if (!is_weight || shape.size() != 2 || tensor.elements() == 0) return;
      StoredLayer& layer = add(kDeepSeekV3, tensor);
      layer.format = *type;
      layer.shape = shape;
      return;
    }
    if (type != e4m3)
      fail(kCode, "{} is {}, but has no scale", tensor.where(), tensor.header.dtype);
    add_unscaled(tensor, is_weight ? kDeepSeekV3 : kStackedExperts);
  }

  void add_unscaled(const StoredTensor& codes, const Family& family) {
    const std::string stem = stem_of(codes.name, family.codes);
    StoredLayer& layer = add(family, codes);
    layer.format = fp8_tensor;
    layer.shape = codes.header.shape;
    take_the_rest(stem, layer);
    // Taking 1.0 would be wrong if it has a scale under a name that we do not know.
    for (const char separator : {'.', '_'}) {
      const std::string prefix = stem + separator;
      for (auto other = shards_.tensors.lower_bound(prefix);
           other != shards_.tensors.end() && other->first.starts_with(prefix); ++other) {
        if (taken_.contains(&other->second) ||
            other->first.find("scale", prefix.size()) == std::string_view::npos) {
          continue;
        }
        fail(ErrorCode::unsupported,
             "{} seems to be scaled by {}, in a layout that is not supported", codes.where(),
             quote(other->first));
      }
    }
    if (allow_unscaled_) return;
    fail(kCode, "{} is FP8, but has no scale. To take 1.0, pass --allow-unscaled", codes.where());
  }

  const Shards& shards_;
  Fp8Blocks blocks_;
  bool allow_unscaled_;
  StoredLayers layers_;
  std::unordered_set<const StoredTensor*> taken_;
};

}  // namespace

std::int64_t StoredLayer::matrices() const {
  if (codes->elements() == 0) return 0;
  std::int64_t count = 1;
  for (std::size_t dim = 0; dim + 2 < shape.size(); ++dim) count *= shape[dim];
  return count;
}

std::int64_t StoredLayer::codes_offset(std::int64_t matrix) const {
  return bytes_of(format.element(), matrix * n() * k());
}

// One scale may serve a whole stack.
std::int64_t StoredLayer::scales_offset(std::int64_t matrix) const {
  if (scales->elements() == 1) return 0;
  return bytes_of(format.scale_type(), matrix * ScaleGrid(format, n(), k()).size());
}

Checkpoint::Layer StoredLayer::summary() const {
  return {.format = format,
          .n = n(),
          .k = k(),
          .experts = is_stack() ? std::optional(matrices()) : std::nullopt};
}

StoredLayers find_layers(const Shards& shards, const Config& config,
                         const CheckpointOptions& options) {
  return LayerFinder(shards, config, options).find();
}

}  // namespace blockjit::checkpoint
