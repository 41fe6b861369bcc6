#pragma once

#include "codegen/ops/descriptor.hpp"

namespace blockjit {

template <>
struct OpDescriptor<DequantizeSpec> : OpDefaults {
  static constexpr std::string_view kName = "dequantize";
  static constexpr std::tuple kKeys{required_key("k", &DequantizeSpec::k),
                                    required_key("in", &DequantizeSpec::in),
                                    required_key("out", &DequantizeSpec::out)};

  /// Each type and layout, at ragged sizes.
  static constexpr std::array kSamples{
      "dequantize k=416 in=e4m3:128x128 out=bf16",
      "dequantize k=101 in=e4m3:3x5:f16:colmajor out=f32",
      "dequantize k=416 in=mxfp8:swizzled8x4 out=f16",
      "dequantize k=416 in=mxfp4 out=f32",
      "dequantize k=400 in=nvfp4:swizzled out=bf16",
  };

  static void check(const DequantizeSpec& spec, const SpecRules& rules);
  static std::string_view cpu_only(const DequantizeSpec& spec) {
    return spec.in.element() == int8 ? "int8 kernels" : "";
  }
};

namespace ir {
std::vector<Recipe> recipes(const DequantizeSpec& spec, Target target);
}
namespace cuda {
std::vector<Recipe> recipes(const DequantizeSpec& spec, Target target);
}
namespace measure {
std::unique_ptr<Problem> make_problem(const DequantizeSpec& spec, const Setting& setting);
}

}  // namespace blockjit
