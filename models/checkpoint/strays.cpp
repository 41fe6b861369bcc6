#include "models/checkpoint/strays.hpp"

#include <algorithm>

#include "codegen/fail.hpp"
#include "codegen/text.hpp"
#include "models/checkpoint/signs.hpp"
#include "models/checkpoint/stack_order.hpp"

namespace blockjit::checkpoint {
namespace {

bool holds(std::string_view name, std::string_view part) {
  return name.find(part) != std::string_view::npos;
}

/// `rest` is what follows a quantized layer's name and a separator.
bool may_change_weights(std::string_view rest) {
  if (std::ranges::count(kAttentionScales, rest) != 0) return false;
  if (rest.starts_with("output_quantizer.") || rest.starts_with("input_quantizer._amax")) {
    return false;
  }
  return rest.starts_with("weight") || holds(rest, "scale") || holds(rest, "zero") ||
         speaks_of_layout(rest) || speaks_of_quantization(rest);
}

/// Calls `body` for each entry of a sorted map whose key is under the layer's name.
template <typename Map, typename Body>
void each_under(const Map& map, const std::string& layer, bool is_parameter, const Body& body) {
  const std::string prefix = layer + (is_parameter ? '_' : '.');
  for (auto entry = map.lower_bound(prefix); entry != map.end() && entry->first.starts_with(prefix);
       ++entry) {
    body(std::string_view(entry->first).substr(prefix.size()), *entry);
  }
}

[[noreturn]] void reject_unknown_scale(const StoredTensor& codes, const StoredTensor& scale) {
  fail(ErrorCode::unsupported, "{} seems to be scaled by {}, in a layout that is not supported",
       codes.where(), quote(scale.name));
}

}  // namespace

void reject_foreign(const StoredTensor& tensor) {
  for (const auto& [suffix, scheme] : kForeignTensors) {
    if (!tensor.name.ends_with(suffix)) continue;
    fail(ErrorCode::unsupported, "{} is part of {} quantization, which is not supported",
         tensor.where(), scheme);
  }
  const std::string& dtype = tensor.header.dtype;
  const bool is_in_a_family = dtype == name_of(e4m3) || dtype == name_of(e8m0);
  if ((dtype.starts_with("F8_") || dtype.starts_with("F6_")) && !is_in_a_family) {
    fail(ErrorCode::unsupported, "{} is {}, but F8_E4M3 and FP4 alone are supported",
         tensor.where(), dtype);
  }
}

void reject_unexplained(const StoredTensor& tensor, const StoredLayers& layers) {
  const std::string_view name = tensor.name;
  for (std::size_t end = name.find_first_of("._"); end != std::string_view::npos;
       end = name.find_first_of("._", end + 1)) {
    const auto owner = layers.find(name.substr(0, end));
    if (owner == layers.end() || !owner->second.format.scaled()) continue;
    const bool is_under = name[end] == '.' || owner->second.family->plain.empty();
    if (is_under && may_change_weights(name.substr(end + 1))) {
      fail(ErrorCode::unsupported,
           "{} belongs to the quantized layer {}, but is no part of a layout that is known",
           tensor.where(), quote(owner->first));
    }
  }
  if (std::ranges::any_of(kOrphans, [&](std::string_view end) { return name.ends_with(end); })) {
    fail(ErrorCode::bad_file,
         "{} is part of a quantized layer whose other tensors are missing, or are named in a way "
         "that is not supported",
         tensor.where());
  }
}

LooseScales::LooseScales(const std::vector<const StoredTensor*>& untaken) {
  for (const StoredTensor* tensor : untaken) {
    const std::string_view name = tensor->name;
    const std::string_view own = name.substr(parent_of(name).size());
    if (!holds(own, "scale") || std::ranges::count(kAttentionScales, own) != 0) continue;
    by_name_.emplace(name, tensor);
    if (tensor->header.dtype != name_of(e4m3) &&
        (own.ends_with("scale") || own.ends_with("scales"))) {
      by_module_.emplace(parent_of(name), tensor);
    }
  }
}

void LooseScales::check_none_under(const StoredTensor& codes, const std::string& layer) const {
  for (const bool is_parameter : {false, true}) {
    each_under(by_name_, layer, is_parameter, [&](std::string_view /*rest*/, const auto& entry) {
      reject_unknown_scale(codes, *entry.second);
    });
  }
}

void LooseScales::check_has_none(const StoredTensor& codes, const std::string& layer,
                                 const Shards& shards) const {
  check_none_under(codes, layer);
  const std::string_view module = parent_of(codes.name);
  if (const auto beside = by_module_.find(module); beside != by_module_.end() && !module.empty()) {
    reject_unknown_scale(codes, *beside->second);
  }
  if (shards.is_partial && shards.index.shards.empty()) {
    fail(ErrorCode::bad_file,
         "{} has no scale in its file, which is one shard of several. Name their folder",
         codes.where());
  }
}

void reject_parts_elsewhere(const std::string& name, const StoredLayer& layer,
                            const Shards& shards) {
  if (!shards.is_partial) return;
  each_under(shards.index.shards, name, layer.family->plain.empty(),
             [&](std::string_view rest, const auto& entry) {
               const auto& [tensor, shard] = entry;
               if (shards.find(tensor) != nullptr || !may_change_weights(rest)) return;
               fail(ErrorCode::bad_file, "{} needs {}, which the index beside it puts in {}. {}",
                    layer.codes->where(), quote(tensor), quote(shard),
                    shards.is_one_file
                        ? "Name their folder"
                        : "To read every shard, name the index as transformers_weights in "
                          "config.json");
             });
}

}  // namespace blockjit::checkpoint
