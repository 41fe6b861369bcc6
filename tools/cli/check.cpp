#include <set>

#include "codegen/any_spec.hpp"
#include "codegen/plan.hpp"
#include "runtime/loader.hpp"
#include "runtime/measure/cast_problem.hpp"
#include "runtime/measure/gemm_problem.hpp"
#include "tools/cli/commands.hpp"
#include "tools/cli/json.hpp"

namespace blockjit::cli {
namespace {

/// Each op, element type, scale type, scale rule and layout, at ragged sizes.
constexpr std::array kFamilies{
    "gemm n=77 k=416 a=bf16 b=e4m3:128x128 out=bf16 bias=f32",
    "gemm n=77 k=416 a=e4m3:1x128:colmajor b=e4m3:row:f16 out=f32",
    "gemm n=77 k=416 a=mxfp8:swizzled b=mxfp8:swizzled8x4 out=f16",
    "gemm n=77 k=400 a=nvfp4:swizzled b=nvfp4 out=f32",
    "gemm n=77 k=416 a=f16 b=mxfp4:swizzled out=bf16",
    "gemm n=77 k=400 a=e4m3:1x128 b=nvfp4 out=f32",
    "gemm n=77 k=416 a=mxfp4 b=mxfp4:colmajor out=f32",
    "gemm n=77 k=400 a=nvfp4 b=e4m3:1x128 out=f32",
    "gemm n=77 k=101 a=f32 b=e4m3:3x5:bf16 out=f32",
    "quantize k=416 in=bf16 out=e4m3:128x128",
    "quantize k=416 in=f16 out=e4m3:1x128:e8m0:colmajor",
    "quantize k=101 in=f32 out=e4m3:3x5:bf16",
    "quantize k=101 in=bf16 out=e4m3:row:f16",
    "quantize k=416 in=f16 out=e4m3:tensor",
    "quantize k=416 in=f32 out=mxfp8:swizzled8x4",
    "quantize k=416 in=bf16 out=mxfp4:swizzled",
    "quantize k=416 in=f16 out=mxfp4 rounding=floor",
    "quantize k=400 in=bf16 out=nvfp4:swizzled",
    "dequantize k=416 in=e4m3:128x128 out=bf16",
    "dequantize k=101 in=e4m3:3x5:f16:colmajor out=f32",
    "dequantize k=416 in=mxfp8:swizzled8x4 out=f16",
    "dequantize k=416 in=mxfp4 out=f32",
    "dequantize k=400 in=nvfp4:swizzled out=bf16",
    "relayout k=400 in=nvfp4 out=nvfp4:swizzled",
    "relayout k=416 in=mxfp4:swizzled out=mxfp4:swizzled8x4",
    "relayout k=416 in=e4m3:1x128:swizzled8x4 out=e4m3:1x128:colmajor",
};

/// Tensor cores take only rows that start on 16 bytes, and only a long K is split.
constexpr std::array kGpuFamilies{
    "gemm n=72 k=1056 a=e4m3:1x128 b=e4m3:128x128 out=bf16 bias=bf16",
    "gemm n=72 k=1056 a=nvfp4:swizzled b=nvfp4:swizzled out=f32",
    "gemm n=72 k=1056 a=bf16 b=nvfp4 out=f16",
};

/// Enough to reach each variant that a handle holds.
std::set<std::int64_t> sizes_in(const MRange& range) {
  std::set<std::int64_t> sizes;
  for (const std::int64_t m : {1, 2, 3, 4, 5, 6, 37, 131}) {
    sizes.insert(std::clamp(m, range.min, range.max));
  }
  return sizes;
}

/// Throws if a result is wrong.
void check_kernel(Runtime& runtime, const Spec& spec, measure::GpuStream* gpu) {
  if (spec.op() != Op::gemm) {
    for (const std::int64_t m : sizes_in(m_of(spec))) {
      measure::CastProblem(runtime, spec, m, measure::Copies::one, gpu).check();
    }
    return;
  }
  const GemmKernel kernel = runtime.compile(spec.gemm(), device_of(gpu));
  measure::LayerWeights weights(runtime, kernel.spec(), measure::Copies::one, gpu);
  for (const std::int64_t m : sizes_in(m_of(spec))) {
    measure::GemmProblem problem(kernel.spec(), m, weights);
    problem.check(kernel, measure::Weights::in_place);
    if (weights.can_pack()) problem.check(kernel, measure::Weights::packed);
  }
}

/// The problems' views are aligned, so the variant for others is reached by pinning it.
void check_unaligned(Runtime& runtime, const Spec& spec, measure::GpuStream& gpu) {
  const Plan plan = make_plan(spec, runtime.target(gpu.device()), Vendor::other);
  if (!plan.unaligned || !variant_of(spec).empty()) return;
  const Loader::Unrecorded unrecorded;
  check_kernel(runtime, with_choice(spec, m_of(spec), plan.variants[*plan.unaligned].name), &gpu);
}

std::vector<Spec> every_family(const Runtime& runtime, Device device) {
  std::vector<const char*> families(kFamilies.begin(), kFamilies.end());
  if (device.is_cuda()) families.insert(families.end(), kGpuFamilies.begin(), kGpuFamilies.end());
  std::vector<Spec> specs;
  for (const char* text : families) {
    const Spec spec = Spec::parse(text);
    for (const std::string& name : runtime.variants(spec, device))
      specs.push_back(with_choice(spec, {}, name));
  }
  return specs;
}

}  // namespace

int check(const Arguments& arguments) {
  const bool has_specs = arguments.has_specs();
  RuntimeOptions options = arguments.runtime;
  // The built-in kernels are of no use to anything else, so they go in no cache unasked.
  if (!has_specs && !options.cache_dir) options.cache_dir = "";
  if (!has_specs) options.record = "";
  Runtime runtime(options);
  const Device device = arguments.named_device();
  const Target target = runtime.target(device);
  const auto gpu = device.is_cuda() ? measure::GpuStream::open(device) : nullptr;

  Json rows = Json::array();
  int failed = 0;
  for (const Spec& spec :
       has_specs ? arguments.device_specs(runtime) : every_family(runtime, device)) {
    Json row{{"spec", to_string(spec)}, {"target", target.name()}, {"passed", true}};
    try {
      check_kernel(runtime, spec, gpu.get());
      if (gpu) check_unaligned(runtime, spec, *gpu);
    } catch (const std::exception& error) {
      fmt::print(stderr, "blockjit: {}\n", error.what());
      row["passed"] = false;
      row["problem"] = error.what();
      ++failed;
    }
    if (!arguments.json) {
      fmt::print("{:<8}{}\n", row["passed"].get<bool>() ? "ok" : "FAILED", to_string(spec));
    }
    rows.push_back(row);
  }
  if (arguments.json) {
    print_json(rows);
  } else {
    fmt::print("{} passed, {} failed, on {}\n", rows.size() - failed, failed, target.name());
  }
  return failed == 0 ? 0 : kFailure;
}

}  // namespace blockjit::cli
