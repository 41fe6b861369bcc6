#pragma once

#include "codegen/ops/descriptor.hpp"

namespace blockjit {

template <>
struct OpDescriptor<GemmSpec> : OpDefaults {
  static constexpr std::string_view kName = "gemm";
  static constexpr std::tuple kKeys{
      required_key("n", &GemmSpec::n),     required_key("k", &GemmSpec::k),
      required_key("a", &GemmSpec::a),     required_key("b", &GemmSpec::b),
      required_key("out", &GemmSpec::out), optional_key("bias", &GemmSpec::bias)};
  static constexpr bool kHasWeights = true;

  /// Each element type, scale type and layout, at ragged sizes.
  static constexpr std::array kSamples{
      "gemm n=77 k=416 a=bf16 b=e4m3:128x128 out=bf16 bias=f32",
      "gemm n=77 k=416 a=e4m3:1x128:colmajor b=e4m3:row:f16 out=f32",
      "gemm n=77 k=416 a=mxfp8:swizzled b=mxfp8:swizzled8x4 out=f16",
      "gemm n=77 k=400 a=nvfp4:swizzled b=nvfp4 out=f32",
      "gemm n=77 k=416 a=f16 b=mxfp4:swizzled out=bf16",
      "gemm n=77 k=400 a=e4m3:1x128 b=nvfp4 out=f32",
      "gemm n=77 k=416 a=mxfp4 b=mxfp4:colmajor out=f32",
      "gemm n=77 k=400 a=nvfp4 b=e4m3:1x128 out=f32",
      "gemm n=77 k=101 a=f32 b=e4m3:3x5:bf16 out=f32",
  };
  /// Tensor cores take only rows that start on 16 bytes, and only a long K is split.
  static constexpr std::array kGpuSamples{
      "gemm n=72 k=1056 a=e4m3:1x128 b=e4m3:128x128 out=bf16 bias=bf16",
      "gemm n=72 k=1056 a=nvfp4:swizzled b=nvfp4:swizzled out=f32",
      "gemm n=72 k=1056 a=bf16 b=nvfp4 out=f16",
  };

  static void check(const GemmSpec& spec, const SpecRules& rules);
};

namespace ir {
std::vector<Recipe> recipes(const GemmSpec& spec, Target target);
}
namespace cuda {
std::vector<Recipe> recipes(const GemmSpec& spec, Target target);
}
namespace measure {
std::unique_ptr<Problem> make_problem(const GemmSpec& spec, const Setting& setting);
}

}  // namespace blockjit
