#pragma once

#include <cstdint>
#include <set>
#include <vector>

#include <blockjit/runtime.hpp>

#include "runtime/cuda/gpu.hpp"

/// What the modes of `bench` share.
namespace blockjit::cli {

inline constexpr const char* kSimulatedTimes =
    "this GPU is simulated, so its times are meaningless";

inline bool is_simulated(const cuda::Gpu& gpu) {
  return gpu.name.find("simulated") != std::string::npos;
}

/// The ends of a range, and the usual batch sizes between them.
inline std::set<std::int64_t> sample_m(const MRange& range) {
  constexpr std::int64_t kLargestEnd = 16384;
  std::set<std::int64_t> sizes{range.min};
  for (const std::int64_t m : {4, 16, 64, 128, 512}) {
    if (m > range.min && m < range.max) sizes.insert(m);
  }
  if (range.max <= kLargestEnd) sizes.insert(range.max);
  return sizes;
}

inline std::vector<GemmKernel> pin_each_variant(Runtime& runtime, GemmSpec spec, Device device) {
  std::vector<GemmKernel> kernels;
  for (const std::string& name : runtime.variants(spec, device)) {
    spec.variant = name;
    kernels.push_back(runtime.compile(spec, device));
  }
  return kernels;
}

}  // namespace blockjit::cli
