#pragma once

#include "codegen/ops/descriptor.hpp"

namespace blockjit {

/// The words of `rounding=`, in the order of the enum.
constexpr std::array<std::string_view, 2> value_names(ScaleRounding /*type*/) {
  return {"ceil", "floor"};
}

template <>
struct OpDescriptor<QuantizeSpec> : OpDefaults {
  static constexpr std::string_view kName = "quantize";
  static constexpr std::tuple kKeys{
      required_key("k", &QuantizeSpec::k), required_key("in", &QuantizeSpec::in),
      required_key("out", &QuantizeSpec::out), optional_key("rounding", &QuantizeSpec::rounding)};

  /// Each type, scale rule and layout, at ragged sizes.
  static constexpr std::array kSamples{
      "quantize k=416 in=bf16 out=e4m3:128x128",
      "quantize k=416 in=f16 out=e4m3:1x128:e8m0:colmajor",
      "quantize k=101 in=f32 out=e4m3:3x5:bf16",
      "quantize k=101 in=bf16 out=e4m3:row:f16",
      "quantize k=416 in=f16 out=e4m3:tensor",
      "quantize k=416 in=f32 out=mxfp8:swizzled8x4",
      "quantize k=416 in=bf16 out=mxfp4:swizzled",
      "quantize k=416 in=f16 out=mxfp4 rounding=floor",
      "quantize k=400 in=bf16 out=nvfp4:swizzled",
      "quantize k=400 in=bf16 out=int8:1x32",
  };

  static void check(const QuantizeSpec& spec, const SpecRules& rules);
  static std::string_view cpu_only(const QuantizeSpec& spec) {
    return spec.out.element() == int8 ? "int8 kernels" : "";
  }
};

namespace ir {
std::vector<Recipe> recipes(const QuantizeSpec& spec, Target target);
}
namespace cuda {
std::vector<Recipe> recipes(const QuantizeSpec& spec, Target target);
}
namespace measure {
std::unique_ptr<Problem> make_problem(const QuantizeSpec& spec, const Setting& setting);
}

}  // namespace blockjit
