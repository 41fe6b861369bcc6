// The quantization entry that AMD Quark exports. It has a spec of the weights for the whole model,
// and may have others for layers that match a glob or are of a type.

#include <algorithm>

#include "models/checkpoint/json_lookup.hpp"
#include "models/checkpoint/scheme.hpp"
#include "models/checkpoint/signs.hpp"

namespace blockjit::checkpoint {
namespace {

class QuarkReader {
 public:
  QuarkReader(const std::string& source, Scheme& scheme) : source_(source), scheme_(scheme) {}

  void read(const Json& entry) {
    // `pack_method` reorders integers alone. FP4 always has its even element in the low nibble.
    const Json& exported = at(entry, "export");
    reject_unknown_layout_keys(exported, source_);
    expect(exported, "pack_method", {nullptr, "order", "reorder"});
    expect(exported, "weight_format", {nullptr, "real_quantized"});
    const Json& algorithms = at(entry, "algo_config");
    if (algorithms.is_array()) {
      for (const Json& algorithm : algorithms) check_algorithm(algorithm);
    } else if (is_set(algorithms)) {
      check_algorithm(algorithms);
    }

    read_layer(at(entry, "global_quant_config"));
    for (const Json& layer : at(entry, "layer_type_quant_config")) read_layer(layer);
    for (const auto& item : at(entry, "layer_quant_config").items()) {
      const Declaration said{.format = read_layer(item.value()), .source = source_};
      if (item.key().find_first_of("*?[") != std::string::npos) {
        scheme_.by_glob.emplace_back(item.key(), said);
      } else if (!scheme_.of_layer(item.key()).format) {  // An earlier glob comes first.
        scheme_.by_name[item.key()].merge(said);
      }
    }
  }

 private:
  void expect(const Json& object, const char* key, const std::vector<Json>& values) const {
    if (std::ranges::count(values, at(object, key)) == 0)
      reject_sign(source_, key, at(object, key));
  }

  /// These algorithms only choose better codes, or fold their scales into other weights. Others,
  /// such as rotations, may need work at run time.
  void check_algorithm(const Json& algorithm) const {
    expect(algorithm, "name", {"awq", "gptq", "gptaq", "qronos", "smooth", "autosmoothquant"});
  }

  std::optional<Format> read_layer(const Json& layer) {
    expect(layer, "bias", {nullptr});
    const Json& weight = at(layer, "weight");
    if (weight.is_null()) return std::nullopt;
    // A list quantizes in stages.
    if (!weight.is_object() && weight.size() != 1) reject_sign(source_, "weight", "several stages");
    const Format format = format_of(weight.is_array() ? weight.front() : weight);
    scheme_.add_format(format);
    scheme_.has_model_scales = true;
    return format;
  }

  [[nodiscard]] Format format_of(const Json& spec) const {
    reject_unknown_layout_keys(spec, source_);
    expect(spec, "dtype", {"fp8_e4m3", "fp4"});
    expect(spec, "scale_format", {nullptr, "float32", "e8m0"});
    const Json& grouping = at(spec, "qscheme");
    if (at(spec, "dtype") == "fp4") {
      expect(spec, "qscheme", {"per_group"});
      expect(spec, "group_size", {mxfp4.block_cols()});
      expect(spec, "scale_format", {"e8m0"});
      expect(spec, "ch_axis", {nullptr, -1, 1});
      return mxfp4;
    }
    if (grouping == "per_tensor") return fp8_tensor;
    if (grouping == "per_channel") {
      expect(spec, "ch_axis", {nullptr, 0});
      return fp8_row;
    }
    std::optional<Format> block = block_at(spec, "block_size", source_);
    if (const auto group = extent_of(at(spec, "group_size")); group && grouping == "per_group") {
      expect(spec, "ch_axis", {nullptr, -1, 1});
      block = fp8_block(1, *group);
    } else if (!block || grouping != "per_block") {
      reject_sign(source_, "qscheme", grouping);
    }
    return block->with_scale_type(at(spec, "scale_format") == "e8m0" ? e8m0 : f32);
  }

  const std::string& source_;
  Scheme& scheme_;
};

}  // namespace

void read_quark(const Json& entry, const std::string& source, Scheme& scheme) {
  QuarkReader(source, scheme).read(entry);
}

}  // namespace blockjit::checkpoint
