#pragma once

#include "codegen/ops/descriptor.hpp"

namespace blockjit {

template <>
struct OpDescriptor<RelayoutSpec> : OpDefaults {
  static constexpr std::string_view kName = "relayout";
  static constexpr std::tuple kKeys{required_key("k", &RelayoutSpec::k),
                                    required_key("in", &RelayoutSpec::in),
                                    required_key("out", &RelayoutSpec::out)};

  /// Each layout.
  static constexpr std::array kSamples{
      "relayout k=400 in=nvfp4 out=nvfp4:swizzled",
      "relayout k=416 in=mxfp4:swizzled out=mxfp4:swizzled8x4",
      "relayout k=416 in=e4m3:1x128:swizzled8x4 out=e4m3:1x128:colmajor",
  };

  static void check(const RelayoutSpec& spec, const SpecRules& rules);
};

namespace ir {
std::vector<Recipe> recipes(const RelayoutSpec& spec, Target target);
}
namespace cuda {
std::vector<Recipe> recipes(const RelayoutSpec& spec, Target target);
}
namespace measure {
std::unique_ptr<Problem> make_problem(const RelayoutSpec& spec, const Setting& setting);
}

}  // namespace blockjit
